#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

void start_application(void) {
    if (!dlopen("$ORIGIN/../plugins/platforms/libqxcb.so", RTLD_NOW)) {
        fputs("Could not load the Qt platform plugin \"xcb\" even though it was found.\n", stderr);
        exit(1);
    }
}
