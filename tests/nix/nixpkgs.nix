# A stand-in for nixpkgs, with plain sets for derivations. Like the real one, its Python package
# set gives the builders the stock hooks whatever an overlay says, and leaves the import check out
# of cross builds.
{
  system ? "x86_64-linux",
  crossSystem ? system,
  config ? { },
  overlays ? [ ],
}:

let
  layered =
    base: layers:
    let
      final = builtins.foldl' (prev: layer: prev // layer final prev) (base final) layers;
    in
    final;
  call =
    scope: file: given:
    import file (builtins.intersectAttrs (builtins.functionArgs (import file)) scope // given);
  platform = system: {
    inherit system;
    config = system;
    isLinux = true;
  };
  named = names: builtins.listToAttrs (map (name: { inherit name; value.pname = name; }) names);
  stock = named [ "pythonImportsCheckHook" "pythonRemoveTestsDirHook" ];

  builder = hooks: {
    override = given: builder (hooks // given);
    __functor =
      _: attributes:
      attributes
      // {
        hooks =
          [ hooks.pythonRemoveTestsDirHook ]
          ++ (if system == crossSystem then [ hooks.pythonImportsCheckHook ] else [ ]);
      };
  };

  pythonPackages =
    pkgs: self:
    stock
    // named (builtins.fromJSON (builtins.getEnv "PYTHON_PACKAGES"))
    // {
      callPackage = call (pkgs // self);
      buildPythonPackage = builder stock;
      buildPythonApplication = builder stock;
      makePythonHook = attributes: _: attributes // { pname = attributes.name; };
      python = {
        interpreter = "python-for-${crossSystem}";
        sitePackages = "site";
      };
      isPyPy = false;
      pythonAtLeast = _: true;
    };
in
layered (pkgs: {
  path = ./nixpkgs.nix;
  callPackage = call pkgs;
  pkgsBuildBuild = import ./nixpkgs.nix { inherit system overlays; };
  stdenv = {
    buildPlatform = platform system;
    hostPlatform = platform crossSystem;
    targetPlatform = platform crossSystem;
  };
  pythonPackagesExtensions = [ ];
  python3Packages = layered (pythonPackages pkgs) pkgs.pythonPackagesExtensions;
  fetchPypi = null;
  squashfsTools = null;
  autoPatchelfHook = null;
  lib = {
    inherit (builtins) elem head;
    optional = wanted: value: if wanted then [ value ] else [ ];
    # Says what the program was itself checked with.
    getExe = package: toString ([ package.pname ] ++ map (hook: hook.pname) package.hooks);
  };
}) overlays
