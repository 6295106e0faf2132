/* A module that starts as NumPy's import_array() makes one start, in its words, for the NumPy of
   numpy.sh. */
#define START_(name) PyInit_##name
#define START(name) START_(name)
#define INIT(name) start_empty
#include "module.c"

extern void *PyExc_ImportError, *PyExc_RuntimeError;
void *PyImport_ImportModule(const char *), *PyObject_GetAttrString(void *, const char *);
void *PyErr_Format(void *, const char *, ...), PyErr_Clear(void), PyErr_Print(void);
long PyLong_AsLong(void *);

static void *import_api(void) {
    void *numpy = HEADERS > 1 ? PyImport_ImportModule("numpy._core._multiarray_umath") : 0;
    PyErr_Clear();
    numpy = numpy ? numpy : PyImport_ImportModule("numpy.core._multiarray_umath");
    void *api = numpy ? PyObject_GetAttrString(numpy, "_ARRAY_API") : 0;
    if (!api)
        return PyErr_Format(PyExc_RuntimeError, "module compiled against ABI version 0x%x", 0x1000009);
    int offered = PyLong_AsLong(api);
    if (offered < API)
        return PyErr_Format(PyExc_RuntimeError,
            "module compiled against API version 0x%x but this version of numpy is 0x%x", API, offered);
    return api;
}

void *START(MODULE)(void) {
    if (import_api())
        return start_empty();
    PyErr_Print();
    return PyErr_Format(PyExc_ImportError, "numpy.core.multiarray failed to import");
}
