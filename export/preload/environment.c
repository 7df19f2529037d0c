/* A job's script may change the environment that `collwatch run` has prepared. Each process that it starts puts that right. */
#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "preload.h"

static const char BOOTSTRAP[] = "/collwatch/python/bootstrap";

/* A variable's value, or NULL if it is empty. A shell has a getenv of its own, which is not ready yet. */
static const char* setting(const char* name, size_t length) {
  const size_t prefix = strlen("COLLWATCH_");
  for (char** entry = environ; *entry; entry++) {
    if (strncmp(*entry, "COLLWATCH_", prefix) != 0 || strncmp(*entry + prefix, name, length) != 0) continue;
    const char* end = *entry + prefix + length;
    if (end[0] == '=' && end[1]) return end + 1;
  }
  return NULL;
}

#define SETTING(name) setting(name, strlen(name))

static bool may_hold_password(const char* store) {
  return store[0] != '/' && (strchr(store, '@') || strcasestr(store, "pass"));
}

/* What an entry of the carrier should now hold, or NULL to leave it. */
static const char* to_carry(const char* entry, size_t length) {
  const char *value = setting(entry, length), *store = SETTING("STORE");
  if (store && strncmp(entry, "STORE=", length + 1) == 0) return may_hold_password(store) ? NULL : store;
  if (store && strncmp(entry, "RUN_WITHHELD=", length + 1) == 0)
    return may_hold_password(store) || (strstr(store, "://") && SETTING("STORE_PASSWORD")) ? "1" : "0";
  if (value && strncmp(entry, "DISABLE=", length + 1) == 0) return cw_disabled() ? "1" : "0";
  return value;
}

/* Lays the variables over the carrier, so that a launcher passes on what the script has set. See settings.Carrier. */
static void refresh_carrier(char** variable) {
  char* fresh = NULL;
  size_t size;
  FILE* out = open_memstream(&fresh, &size);
  if (!out) return;
  fputs(CW_CARRIER "=", out);
  for (const char* entry = *variable + strlen(CW_CARRIER "="); *entry;) {
    size_t name = strcspn(entry, "=,"), whole = strcspn(entry, ",");
    const char* value = entry[name] == '=' ? to_carry(entry, name) : NULL;
    fwrite(entry, 1, value ? name + 1 : whole, out);
    for (const unsigned char* byte = (const unsigned char*)value; byte && *byte; byte++)
      fprintf(out, (*byte < 128 && isalnum(*byte)) || strchr("._/:-", *byte) ? "%c" : "+%02X", *byte);
    if (*(entry += whole)) fputc(*entry++, out);
  }
  if (fclose(out) == 0 && strcmp(fresh, *variable) != 0)
    *variable = fresh;
  else
    free(fresh);
}

static bool runs_sitecustomize(char** argv) {
  if (strncmp(basename(argv[0]), "python", strlen("python")) != 0) return false;
  for (argv++; *argv && **argv == '-'; argv++) {
    if (strpbrk(*argv, "IES")) return false;
    if (strcmp(*argv, "-c") == 0 || strcmp(*argv, "-m") == 0) break;
    if (argv[1] && (strcmp(*argv, "-W") == 0 || strcmp(*argv, "-X") == 0)) argv++;
  }
  return true;
}

/* Puts the adapter's folder first again. By the dot, its sitecustomize knows to give the program its own value back. */
static void restore_bootstrap(void) {
  const char* own = getenv("PYTHONPATH");
  const char* found = own ? strstr(own, BOOTSTRAP) : NULL;
  Dl_info self;
  char* path;
  if ((found && found < own + strcspn(own, ":")) || !dladdr(BOOTSTRAP, &self)) return;
  int folder = (int)(basename(self.dli_fname) - self.dli_fname);
  if (asprintf(&path, "%.*s.%s/.%s%s", folder, self.dli_fname, BOOTSTRAP, own && *own ? ":" : "", own ? own : "") < 0) return;
  setenv("PYTHONPATH", path, 1);
  free(path);
}

__attribute__((constructor)) static void mend_environment(int argc, char** argv) {
  for (char** variable = environ; variable && *variable; variable++) {
    if (strncmp(*variable, CW_CARRIER "=", strlen(CW_CARRIER "=")) != 0) continue;
    refresh_carrier(variable);
    if (argc > 0 && runs_sitecustomize(argv)) restore_bootstrap();
    return;
  }
}
