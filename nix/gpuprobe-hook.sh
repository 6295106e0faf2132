# shellcheck shell=bash
# A setup hook in place of pythonImportsCheckHook. docs/nix.md describes it.
# shellcheck disable=SC2154 # stdenv and the derivation set the variables that are read here

# Sets the array named $1 to the words of the variable named $2, a string or an array.
# Nothing is evaluated or globbed: `--ignore RULE:*.so` stays as it is.
_gpuprobeWords() {
    local -n _words=$1 _source=$2
    _words=()
    if [[ $(declare -p "$2" 2>/dev/null || true) == "declare -a"* ]]; then
        _words=("${_source[@]}")
    else
        IFS=$' \t\n' read -r -d '' -a _words <<<"${_source-}" || true
    fi
}

# Sets the variable named $1 to the other arguments. It stays a string or an array.
_gpuprobeSetList() {
    local -n _list=$1
    if [[ $(declare -p "$1" 2>/dev/null || true) == "declare -a"* ]]; then
        _list=("${@:2}")
    else
        # shellcheck disable=SC2178
        _list="${*:2}"
    fi
}

_gpuprobeExportPath() {
    export PYTHONPATH="${python:-$out}/@pythonSitePackages@${PYTHONPATH:+:$PYTHONPATH}"
}

# Runs gpuprobe without the variables through which the package could break it. It takes them
# back from GPUPROBE_TARGET_* once it has started, in place of what its own wrapper set.
_gpuprobeRun() (
    local root=${python:-$out} name
    _gpuprobeExportPath
    for name in PATH PYTHONPATH PYTHONHOME PYTHONNOUSERSITE NIX_PYTHONPATH NIX_PYTHONPREFIX \
        NIX_PYTHONEXECUTABLE LD_LIBRARY_PATH LD_PRELOAD; do
        if [[ -v $name && ${!name@a} == *x* ]]; then
            export "GPUPROBE_TARGET_$name=${!name}"
        else
            export "GPUPROBE_TARGET_$name="
        fi
        [[ $name == PATH ]] || unset "$name"
    done
    # In a cross build these describe the other platform's Python.
    unset _PYTHON_HOST_PLATFORM _PYTHON_SYSCONFIGDATA_NAME
    export TERM=dumb # a build's log is a terminal to the builder, and a file to its reader
    if [[ -d $root ]]; then
        cd "$root" || exit
    fi
    exec @gpuprobe@ "$1" --python @pythonCheckInterpreter@ "${@:2}"
)

declare -gA _gpuprobeSaid=()

# As _gpuprobeRun, without the notes and "not checked" lines that an earlier run has printed.
_gpuprobeRunOnce() {
    local output status=0 line note='' key=''
    output=$(_gpuprobeRun "$@") || status=$?
    while IFS= read -r line; do
        if [[ -z $note && $line == note\[* ]]; then
            # Each run names the file from the path that it was given.
            note=$line key="${line%% *} ${line##*[ /]}"
        elif [[ -n $note && -n $line ]]; then
            note+=$'\n'$line key+=$line
        elif [[ -n $note ]]; then
            _gpuprobeSayOnce "$key" "$note"$'\n'
            note=''
        elif [[ $line == "not checked: "* || $line == "note: "* ]]; then
            _gpuprobeSayOnce "$line" "$line"
        else
            printf '%s\n' "$line"
        fi
    done <<<"$output"
    [[ -z $note ]] || printf '%s\n' "$note"
    return "$status"
}

_gpuprobeSayOnce() {
    [[ -n ${_gpuprobeSaid["$1"]-} ]] || printf '%s\n' "$2"
    _gpuprobeSaid["$1"]=1
}

# The e_machine field of an ELF file; nothing for any other file.
_gpuprobeMachine() {
    local bytes=()
    read -r -a bytes < <(od -An -N20 -w20 -tx1 "$1" 2>/dev/null) || true
    [[ ${bytes[*]:0:4} != "7f 45 4c 46" ]] || echo "${bytes[*]:18:2}"
}

# Whether an output has anything to check: it is an ELF file, or a folder with a file in it.
_gpuprobeHasContent() {
    if [[ -d $1 ]]; then
        [[ -n $(find "$1/" ! -type d -print -quit) ]]
    else
        [[ -f $1 && -n $(_gpuprobeMachine "$1") ]]
    fi
}

# Trying the interpreter would not tell: a builder may run it through binfmt_misc.
_gpuprobeIsCross() {
    local machine
    machine=$(_gpuprobeMachine @pythonCheckInterpreter@)
    [[ -n $machine && $machine != "$(_gpuprobeMachine "$BASH")" ]]
}

# Whether the output named $1 is checked along with `dev`, which propagates it. gpuprobe knows
# siblings by their names, which is sure only where those end in a version.
_gpuprobeComesWithDev() {
    local list=${dev-}/nix-support/propagated-build-inputs
    [[ $1 =~ ^(out|bin|lib)$ && $out == *[0-9] ]] &&
        [[ -f $list && " $(<"$list") " == *" ${!1} "* ]]
}

# Moves the flags named after $2, with their values, from the array named $1 to that named $2.
_gpuprobeTakeFlags() {
    local -n _from=$1 _to=$2
    local kept=() index word
    for ((index = 0; index < ${#_from[@]}; index++)); do
        word=${_from[index]}
        if [[ " ${*:3} " != *" ${word%%=*} "* ]]; then
            kept+=("$word")
        elif [[ $word == *=* ]]; then
            _to+=("$word")
        else
            _to+=("${_from[@]:index:2}")
            index=$((index + 1))
        fi
    done
    _from=("${kept[@]}")
}

# The output that stands for the package, of those given: its Python code, else its libraries.
_gpuprobeMainOutput() {
    local path candidates=("${lib-}" "$out" "$1")
    [[ ! -d ${python:-$out}/@pythonSitePackages@ ]] || candidates=("${python:-$out}" "$1")
    for path in "${candidates[@]}"; do
        if [[ -n $path && " $* " == *" $path "* ]]; then
            echo "$path"
            return
        fi
    done
}

# Checks the output $1, with the flags after it. In a package for Linux, what gpuprobe does not
# check, such as binaries for Windows or macOS, is data.
_gpuprobeCheckOutput() {
    echo "Checking $1"
    _gpuprobeRunOnce check --skip-unsupported "${@:2}" -- "$1"
}

gpuprobeStaticPhase() {
    [[ -z ${dontUseGpuprobeCheck-} && -z ${_gpuprobeStaticDone-} ]] || return 0
    echo "Executing gpuprobeStaticPhase"

    local given=() flags=() names=() paths=() checked=() floor='' index name path
    local unused=() ofPackage=() main='' status=0
    if _gpuprobeIsCross; then
        flags=(--sysroot /) # the files that are here, but not this machine's architecture
    fi
    _gpuprobeWords given gpuprobeFlags
    _gpuprobeTakeFlags given unused --timeout --driver-stubs # of the import alone
    # These hold for the package, and not for its `dist` or its `doc`.
    _gpuprobeTakeFlags given ofPackage --expect --expect-arch --import
    for ((index = 0; index < ${#given[@]}; index++)); do
        case ${given[index]} in
        --min-cpu) floor=${given[index + 1]-} ;;
        --min-cpu=*) floor=${given[index]#*=} ;;
        esac
    done
    flags+=("${given[@]}")

    if [[ $(declare -p outputs 2>/dev/null || true) == "declare -A"* ]]; then
        names=("${!outputs[@]}")
    else
        _gpuprobeWords names outputs
    fi
    for name in "${names[@]:-out}"; do
        # Its files keep the headers of libraries, and none of their contents.
        if [[ $name != debug ]] && _gpuprobeHasContent "${!name}"; then
            paths+=("${!name}")
            _gpuprobeComesWithDev "$name" || checked+=("${!name}")
        fi
    done

    if ((${#ofPackage[@]} && ${#paths[@]})); then
        main=$(_gpuprobeMainOutput "${paths[@]}")
        _gpuprobeCheckOutput "$main" "${flags[@]}" "${ofPackage[@]}" || return
    fi
    for path in "${checked[@]}"; do
        [[ $path == "$main" ]] || _gpuprobeCheckOutput "$path" "${flags[@]}" || status=$?
    done
    ((status == 0)) || return "$status"
    for path in "${paths[@]}"; do
        if [[ -n $floor && -d $path && ($path == "$out" || -d $path/lib || -d $path/bin) ]]; then
            mkdir -p "$path/nix-support" || return
            printf '%s\n' "$floor" >"$path/nix-support/gpuprobe-min-cpu" || return
        fi
    done
    _gpuprobeStaticDone=1
}

gpuprobeCheckPhase() {
    [[ -z ${dontUseGpuprobeCheck-} ]] || return 0
    gpuprobeStaticPhase || return # where a fixupPhase of the package's own ran no hooks
    echo "Executing gpuprobeCheckPhase"

    # shellcheck disable=SC2034
    local flags=() modules=() unused=()
    _gpuprobeWords flags gpuprobeFlags
    # Judged already, on the whole package: an import need not load its GPU code.
    _gpuprobeTakeFlags flags unused --expect --expect-arch
    IFS=$' \t\n' read -r -d '' -a modules <<<"${pythonImportsCheck[*]-}" || true
    if ((${#modules[@]})) && _gpuprobeIsCross; then
        echo "not checked: the real import of ${modules[*]} (this is a cross build)"
    elif ((${#modules[@]})); then
        _gpuprobeRunOnce imports "${flags[@]}" -- "${modules[@]}" || return
        _gpuprobeExportPath # the stock phase leaves it set, and later phases may rely on that
    fi
}

# In the stock phase's place where the check comes later, since the tests may rely on that path.
gpuprobePathPhase() {
    [[ -z ${pythonImportsCheck[*]-} ]] || _gpuprobeExportPath
}

# autoPatchelf and the CUDA hooks write RUNPATHs from postFixupHooks, which some join late.
_gpuprobeMoveLast() {
    local hook others=()
    for hook in "${postFixupHooks[@]}"; do
        [[ $hook == gpuprobeStaticPhase ]] || others+=("$hook")
    done
    postFixupHooks=("${others[@]}" gpuprobeStaticPhase)
}

_gpuprobeRegister() {
    local before=() after=() late=() phase placed='' own=gpuprobeCheckPhase

    # A package's own postPhases may still change its files: torch's add to a RUNPATH.
    _gpuprobeWords late postPhases
    if ((${#late[@]})); then
        own=gpuprobePathPhase
        if [[ " ${late[*]} " != *" gpuprobeCheckPhase "* ]]; then
            _gpuprobeSetList postPhases "${late[@]}" gpuprobeCheckPhase
        fi
    fi

    # For a stock hook that is sourced later; the loop takes the place of one sourced earlier.
    # shellcheck disable=SC2034
    dontUsePythonImportsCheck=1
    _gpuprobeWords before preDistPhases
    for phase in "${before[@]}" "$own"; do
        if [[ $phase != pythonImportsCheckPhase && $phase != "$own" ]]; then
            after+=("$phase")
        elif [[ -z $placed ]]; then
            after+=("$own")
            placed=1
        fi
    done
    _gpuprobeSetList preDistPhases "${after[@]}"

    if ((${#late[@]})); then
        return
    elif [[ -n ${dontFixup-} ]]; then
        _gpuprobeWords before preFixupPhases
        _gpuprobeSetList preFixupPhases "${before[@]}" gpuprobeStaticPhase
    else
        postFixupHooks+=(gpuprobeStaticPhase)
        preFixupHooks+=(_gpuprobeMoveLast)
    fi
}

if [[ -z ${dontUseGpuprobeCheck-} ]]; then
    echo "Using gpuprobeCheckPhase"
    _gpuprobeRegister
fi
