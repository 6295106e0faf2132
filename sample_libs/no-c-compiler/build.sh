package site/triton/runtime 'import shutil' \
    'assert shutil.which("gcc") or shutil.which("clang"), "Failed to find C compiler"'
package site/triton
package site/app 'import triton'
extension site/triton/_C
mkdir bin
ln -s "$(command -v bash)" bin/
broken || ln -s "$(command -v gcc)" bin/
