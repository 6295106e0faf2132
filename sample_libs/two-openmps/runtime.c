/* As LLVM's runtime does where it has no shared memory, it registers in the environment. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void __kmpc_fork_call(void) {
    static int started;
    char name[64];
    snprintf(name, sizeof name, "__KMP_REGISTERED_LIB_%d", getpid());
    if (!started++ && getenv(name)) {
        fputs("OMP: Error #15: Initializing libomp.so, but found libomp.so already initialized.\n", stderr);
        exit(1);
    }
    setenv(name, "1", 1);
}
