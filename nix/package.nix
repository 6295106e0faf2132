{
  lib,
  stdenv,
  python3Packages,
  squashfsTools,
}:

let
  root = ../.;
  iced-x86 = python3Packages.callPackage ./iced-x86.nix { };
  hasDecoder = lib.elem stdenv.hostPlatform.system iced-x86.meta.platforms;
in
python3Packages.buildPythonApplication {
  pname = "gpuprobe";
  version = lib.head (
    builtins.match ''.*__version__ = "([^"]+)".*'' (builtins.readFile (root + "/gpuprobe/__init__.py"))
  );
  pyproject = true;

  # Only what is installed: a change to a test must not rebuild all that the hook checks.
  src = builtins.path {
    name = "gpuprobe-source";
    path = root;
    filter =
      path: _:
      let
        top = lib.head (lib.splitString "/" (lib.removePrefix "${toString root}/" path));
      in
      baseNameOf path != "__pycache__"
      && lib.elem top [
        "LICENSE"
        "README.md"
        "gpuprobe"
        "pyproject.toml"
      ];
  };

  # nixpkgs' Python finds no library by its name, and without this one C++ names stay mangled.
  # unsquashfs reads SIF and enroot images.
  postPatch = ''
    substituteInPlace gpuprobe/elf/demangle.py \
      --replace-fail '"libstdc++.so.6"' '"${lib.getLib stdenv.cc.cc}/lib/libstdc++.so.6"'
    substituteInPlace gpuprobe/fs/squashfs.py \
      --replace-fail 'which("unsquashfs")' 'which("${squashfsTools}/bin/unsquashfs")'
  '';

  build-system = [ python3Packages.hatchling ];

  dependencies =
    (with python3Packages; [
      archspec
      capstone
      cxxfilt
      msgpack
      nvidia-ml-py
      oras
      packaging
      psutil
      py-cpuinfo
      pyelftools
      rich
      zstandard
    ])
    ++ lib.optional hasDecoder iced-x86;
  pythonRemoveDeps = lib.optional (!hasDecoder) "iced-x86";

  # Among a package's inputs, it must not put its dependencies on that package's PYTHONPATH.
  postFixup = ''
    rm "$out/nix-support/propagated-build-inputs"
  '';

  pythonImportsCheck = [ "gpuprobe.cli" ];

  passthru = { inherit iced-x86; };

  meta = {
    description = "CUDA environment probe and ABI checker";
    license = lib.licenses.mit;
    mainProgram = "gpuprobe";
    platforms = lib.platforms.linux;
  };
}
