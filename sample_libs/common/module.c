/* An empty extension module named MODULE. It spells out the little of Python's stable ABI
   that it needs, so that the samples build without Python's headers. */
#define TEXT_(name) #name
#define TEXT(name) TEXT_(name)
#ifndef INIT
#define INIT_(name) PyInit_##name
#define INIT(name) INIT_(name)
#endif

void *PyModuleDef_Init(void *);

static struct {
    long references;
    void *type, *init;
    long index;
    void *copy;
    const char *name, *doc;
    long size;
    void *rest[5];
} definition = {.references = 1, .name = TEXT(MODULE)};

__attribute__((visibility("default"))) void *INIT(MODULE)(void) {
    return PyModuleDef_Init(&definition);
}
