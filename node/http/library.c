#include "node/http/library.h"

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

#define LIBRARY_FILE "libmicrohttpd.so.12"

struct http_library mhd;

static bool find(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    memcpy(function, (const void *)&address, sizeof address);
    return address != NULL;
}

bool http_library_load(struct failure *failure) {
    if (mhd.start_daemon) return true;
    void *library = dlopen(LIBRARY_FILE, RTLD_NOW);
    struct http_library found;
#define FIND(name) &&find(library, "MHD_" #name, (void *)&found.name)
    if (!(library HTTP_LIBRARY_FUNCTIONS(FIND)))
        return failure_set(failure, "--http-port needs libmicrohttpd: %s", dlerror());
    mhd = found;
    return true;
}
