/* A library that has a function with a name from petamem.h, and calls it. */
long domain_create(long a, double b, long c, long d, long e, long f, long g, long h) {
  return (long)((double)a * b) + c + d + e + f + g + h;
}

long use_own_domain(void) { return domain_create(4, 7.25, 1, 2, 3, 4, 5, 6); }
