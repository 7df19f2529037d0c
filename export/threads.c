/* Takes the place of pthread_create in this library alone, so that the Go runtime gets its
 * threads from the front. It asks for the first while it is being loaded. */
#include <pthread.h>

#include "front/bridge.h"

static const cw_front* front;
static cw_thread_body first_body;
static void* first_argument;

__attribute__((visibility("hidden"))) int pthread_create(pthread_t* restrict thread,
                                                         const pthread_attr_t* restrict attributes, cw_thread_body body,
                                                         void* restrict argument) {
  (void)thread, (void)attributes; /* the runtime's threads are detached, with the default stack */
  if (front) {
    front->start_thread(body, argument);
  } else {
    first_body = body;
    first_argument = argument;
  }
  return 0;
}

int collwatchGoBoot(const cw_front* given) {
  front = given;
  front->start_thread(first_body, first_argument);
  return collwatchSuccess;
}
