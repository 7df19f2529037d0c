/* Moves a group's end mark along a graph that is being captured. Go places the mark and handles
 * every odd case. This is the common one, a run of launches on one stream, where entering Go
 * would cost more than the move. */
#include "front.h"

enum { REMEMBERED = 8 };

typedef struct {
  collwatchGroup group;
  void* stream;
  cw_leaf leaf;
} memory;

static memory* memory_of(const cw_bracket* bracket) {
  static _Thread_local memory memories[REMEMBERED];
  return &memories[cw_handle_index(bracket->group) % REMEMBERED];
}

void cw_remember_leaf(const cw_bracket* bracket, cw_leaf leaf) {
  *memory_of(bracket) = (memory){bracket->group, bracket->stream, leaf};
}

/* The leaf that this thread remembers for the bracket's group, stream and capture, or NULL. */
static cw_leaf* find(const cw_bracket* bracket, cw_capture_info* info) {
  memory* known = memory_of(bracket);
  if (!known->leaf.capture || known->group != bracket->group || known->stream != bracket->stream) return NULL;
  *info = cw_ask_capture(cw_driver, bracket->stream);
  return info->id == known->leaf.capture ? &known->leaf : NULL;
}

uint64_t cw_leaf_capture(const cw_bracket* bracket) {
  cw_capture_info info;
  return find(bracket, &info) ? info.id : 0;
}

uintptr_t cw_move_leaf(const cw_bracket* bracket) {
  cw_capture_info info;
  cw_leaf* leaf = find(bracket, &info);
  if (!leaf || info.tail_length != 1) return 0;
  uintptr_t after = info.tail[0];
  if (after == leaf->after) return after;
  if (cw_driver->cuGraphAddDependencies((void*)info.graph, &after, &leaf->node, 1) != 0) return 0;
  /* The new edge implies the old, so it does no harm if CUDA refuses to remove that. */
  cw_driver->cuGraphRemoveDependencies((void*)info.graph, &leaf->after, &leaf->node, 1);
  return leaf->after = after;
}
