/* The Go runtime's memory. It aborts the process if it is refused any, so limits are checked before it is
 * loaded, and some is set aside for it to stop watching with. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "front.h"

/* A program that has not asked for collwatch keeps three quarters of what a limit leaves it. */
enum { UNASKED_SHARE = 4, SET_ASIDE = 64 << 20 };

static char* set_aside;
static _Atomic size_t given_back;

static collwatchStatus check_limit(int resource, const char* name, rlim_t used_pages, rlim_t needed_mib) {
  struct rlimit limit;
  rlim_t used = used_pages * (rlim_t)sysconf(_SC_PAGESIZE);
  if (getrlimit(resource, &limit) != 0 || used + (needed_mib << 20) <= limit.rlim_cur) return collwatchSuccess;
  return cw_fail(collwatchUnavailable, "the %s is %lu MiB with %lu MiB in use, and collwatch needs %lu MiB to spare",
                 name, (unsigned long)(limit.rlim_cur >> 20), (unsigned long)(used >> 20), (unsigned long)needed_mib);
}

collwatchStatus cw_reserve_memory(bool asked) {
  /* The runtime maps 1.6 GB at once, and the rest is for its threads. Little of either is ever touched. */
  const rlim_t address_space_mib = 2560, data_mib = 512, share = asked ? 1 : UNASKED_SHARE;
  unsigned long mapped = 0, data = 0;
  FILE* usage = fopen("/proc/self/statm", "re");
  if (usage) {
    if (fscanf(usage, "%lu %*u %*u %*u %*u %lu", &mapped, &data) != 2) mapped = data = 0;
    fclose(usage);
  }
  collwatchStatus status = check_limit(RLIMIT_AS, "address space limit (ulimit -v)", mapped, share * address_space_mib);
  if (status == collwatchSuccess) status = check_limit(RLIMIT_DATA, "data limit (ulimit -d)", data, share * data_mib);
  if (status || set_aside) return status;
  void* memory = mmap(NULL, SET_ASIDE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return cw_fail(collwatchUnavailable, "out of memory");
  set_aside = memory;
  return collwatchSuccess;
}

/* With nothing left, the host's calls stay out of Go, whose thread waits until the host frees some. */
void cw_make_room(size_t bytes) {
  cw_shortage = "memory ran out (see ulimit -v and -d)";
  bytes = roundup(bytes, (size_t)sysconf(_SC_PAGESIZE));
  size_t from = atomic_fetch_add(&given_back, bytes);
  if (from < SET_ASIDE) {
    munmap(set_aside + from, MIN(bytes, SET_ASIDE - from));
  } else {
    cw_turn_off();
    sleep(1);
  }
}
