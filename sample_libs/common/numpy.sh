# fake_numpy VERSION API: a NumPy that has only its version and the number of its C API.
fake_numpy() {
    local core=core
    if [[ $1 == 2.* ]]; then
        core=_core
        package site/numpy/core
        touch site/numpy/core/_multiarray_umath.py
    fi
    package site/numpy "__version__ = '$1'"
    package site/numpy/$core
    echo "_ARRAY_API = $2" >site/numpy/$core/_multiarray_umath.py
    distribution numpy "$1" numpy
}

# numpy_extension FOLDER/MODULE HEADERS API: a module that asks NumPy for that C API as it starts,
# as one does that is built with the headers of NumPy 1 or 2.
numpy_extension() {
    program "$1$SUFFIX" -shared -O2 -DMODULE="${1##*/}" -DHEADERS="$2" -DAPI="$3" "$COMMON/array.c"
}
