/* Gives the NV_PER_THREAD globals whole pages of their own, which are left out when memory is shared. */
SECTIONS {
  nv_per_thread : ALIGN(4096) {
    HIDDEN(nv_per_thread_begin = .);
    *(nv_per_thread)
    . = ALIGN(4096);
    HIDDEN(nv_per_thread_end = .);
  }
}
INSERT AFTER .data;
