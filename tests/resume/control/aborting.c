#include <nvthreads.h>

int main(void) {
  nvbegin();
  nvabort();
}
