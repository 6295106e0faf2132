for name in first second; do
    runtime=site/$name/libomp$(either "-$name" '').so
    library "$runtime" runtime.c
    extension site/$name/_C user.c "$runtime" -Wl,-rpath,'$ORIGIN'
    package site/$name 'from . import _C'
    distribution $name 1.0 $name
done
