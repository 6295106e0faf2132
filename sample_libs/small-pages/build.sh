echo 'int answer(void) { return 0; }' > answer.c
mkdir site
if broken; then size=4096; else size=65536; fi
aarch64-linux-gnu-gcc -shared -fPIC -o site/libanswer.so answer.c "-Wl,-z,max-page-size=$size"
# Under QEMU's -p, what the loader prints itself is cut short, so the program prints it.
cat > open.c <<'END'
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **words) { return !dlopen(words[1], RTLD_NOW) && puts(dlerror()); }
END
aarch64-linux-gnu-gcc -o open open.c
