echo 'int answer(void) { return 0; }' > answer.c
echo 'int answer(void); int main(void) { return answer(); }' > main.c
mkdir site
if broken; then size=4096; else size=65536; fi
aarch64-linux-gnu-gcc -shared -fPIC -o site/libanswer.so answer.c "-Wl,-z,max-page-size=$size"
# shellcheck disable=SC2016
aarch64-linux-gnu-gcc -o site/tool main.c -Lsite -lanswer '-Wl,-rpath,$ORIGIN'
