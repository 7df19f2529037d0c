/* The public symbols. A process has one registry, so a copy of this library that was
 * loaded after another forwards everything to it. */
#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "front.h"

#define FIELD(name, parameters, arguments) collwatchStatus(*name) parameters;
typedef struct {
  size_t size;
  const char* (*GetLastError)(void);
  CW_API(FIELD)
} api_table;

#define OWN(name, parameters, arguments) cw_##name,
static const api_table own = {sizeof(api_table), cw_GetLastError, CW_API(OWN)};

CW_EXPORT const void* collwatchInternalTable(void) { return &own; }

typedef struct {
  char** paths;
  size_t count;
} path_list;

static int collect_path(struct dl_phdr_info* object, size_t size, void* data) {
  (void)size;
  path_list* list = data;
  char** paths = realloc(list->paths, (list->count + 1) * sizeof *paths);
  if (!paths) return 1;
  list->paths = paths;
  if ((paths[list->count] = strdup(object->dlpi_name))) list->count++;
  return 0;
}

/* Returns the first copy's handle, or NULL if that is this copy. Copies loaded with
 * RTLD_LOCAL count, so each object is asked in turn, outside the loader's own lock. */
static void* find_first_copy(void) {
  path_list list = {0};
  dl_iterate_phdr(collect_path, &list);
  void* first = NULL;
  const void* table = NULL;
  for (size_t i = 0; i < list.count; i++) {
    void* object = !table && list.paths[i][0] ? dlopen(list.paths[i], RTLD_LAZY | RTLD_NOLOAD) : NULL;
    free(list.paths[i]);
    if (!object) continue;
    const void* (*table_of)(void) = (const void* (*)(void))dlsym(object, "collwatchInternalTable");
    table = table_of ? table_of() : NULL;
    if (table && table != &own)
      first = object;
    else
      dlclose(object);
  }
  free(list.paths);
  dlerror(); /* the host's next dlerror must not be ours */
  return first;
}

void* cw_first_copy_symbol(const char* name) {
  void* first = find_first_copy();
  return first ? dlsym(first, name) : NULL;
}

static collwatchStatus first_copy_too_old(void) {
  return cw_fail(collwatchUnavailable, "an older copy of libcollwatch.so was loaded first; load only the newer one");
}

static const api_table* _Atomic chosen;

static const api_table* api(void) {
  const api_table* table = atomic_load_explicit(&chosen, memory_order_acquire);
  if (table) return table;
  const void* (*table_of)(void) = (const void* (*)(void))cw_first_copy_symbol("collwatchInternalTable");
  table = table_of ? table_of() : &own;
  atomic_store_explicit(&chosen, table, memory_order_release);
  return table;
}

#define FORWARD(name, parameters, arguments)                                        \
  CW_EXPORT collwatchStatus collwatch##name parameters {                            \
    const api_table* table = api();                                                 \
    return table->size < sizeof own ? first_copy_too_old() : table->name arguments; \
  }
CW_API(FORWARD)

CW_EXPORT const char* collwatchGetLastError(void) {
  const api_table* table = api();
  return table->size < sizeof own ? cw_GetLastError() : table->GetLastError();
}

CW_EXPORT int collwatchGetVersion(void) { return COLLWATCH_VERSION; }
