// Threads and malloc blocks from the constructor of a linked library work together with main.

#include "../common/check.h"

int ask_early_thread(int addend);

int main(void) { CHECK_EQ(ask_early_thread(20), 42); }
