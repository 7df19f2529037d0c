/* Takes the place of pthread_create and mmap in this library alone, so that the Go runtime, which cannot take a
 * refusal of either, has the front's help. It asks for its first thread while it is being loaded. */
#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

#include "front/bridge.h"

static const cw_front* front;
static cw_thread_body first_body;
static void* first_argument;

__attribute__((visibility("hidden"))) int pthread_create(pthread_t* restrict thread,
                                                         const pthread_attr_t* restrict attributes, cw_thread_body body,
                                                         void* restrict argument) {
  (void)thread, (void)attributes; /* the runtime's threads are detached, and the front chooses their stacks */
  if (front) {
    front->start_thread(body, argument);
  } else {
    first_body = body;
    first_argument = argument;
  }
  return 0;
}

__attribute__((visibility("hidden"))) void* mmap(void* address, size_t bytes, int protection, int flags, int descriptor,
                                                 off_t offset) {
  for (;; front->make_room(bytes)) {
    void* memory = mmap64(address, bytes, protection, flags, descriptor, offset);
    if (memory != MAP_FAILED || errno != ENOMEM || !front) return memory;
  }
}

int collwatchGoBoot(const cw_front* given) {
  front = given;
  front->start_thread(first_body, first_argument);
  return collwatchSuccess;
}
