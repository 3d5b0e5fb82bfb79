/* A library that has a function with a name from petamem.h, and calls it. */
long domain_create(long a, long b, long c) { return a * b + c; }

long use_own_domain(void) { return domain_create(6, 7, 8); }
