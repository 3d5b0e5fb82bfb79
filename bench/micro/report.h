/* What the measured program shares with the one that measures it, in a MAP_SHARED file. */
#ifndef BENCH_MICRO_REPORT_H
#define BENCH_MICRO_REPORT_H

/* The file is inherited under this descriptor. */
enum { REPORT_DESCRIPTOR = 3 };

struct report {
  volatile int measured_thread; /* Its id during the measured loop, and 0 before and after. */
  double nanoseconds;           /* For one operation. */
};

#endif
