/* Shows whether a sanitizer can run on this system at all. */
int main(void) { return 0; }
