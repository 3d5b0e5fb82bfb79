// Signal actions and masks.
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

#include "check.h"

static inline void set_handler(int signal, void (*handler)(int), int flags) {
  struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
  CHECK_OK(sigaction(signal, &action, NULL));
}

static inline void set_info_handler(int signal, void (*handler)(int, siginfo_t*, void*), int flags) {
  struct sigaction action = {.sa_sigaction = handler, .sa_flags = flags | SA_SIGINFO};
  CHECK_OK(sigaction(signal, &action, NULL));
}

static inline sigset_t set_of(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

static inline void block_signal(int signal) {
  sigset_t set = set_of(signal);
  CHECK_OK(pthread_sigmask(SIG_BLOCK, &set, NULL));
}

static inline void unblock_signal(int signal) {
  sigset_t set = set_of(signal);
  CHECK_OK(pthread_sigmask(SIG_UNBLOCK, &set, NULL));
}

static inline bool is_blocked(int signal) {
  sigset_t mask;
  CHECK_OK(pthread_sigmask(SIG_BLOCK, NULL, &mask));
  return sigismember(&mask, signal) == 1;
}
