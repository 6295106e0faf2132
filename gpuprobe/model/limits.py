"""How much gpuprobe reads before it refuses. Each is far above what real builds bring."""

FILES = 2_000_000
"""Files and folders under one path. A CUDA torch venv has about 30,000."""

FOLDER_DEPTH = 200

TABLE_BYTES = 256 << 20
"""One ELF table. libtorch_cpu.so's largest dynamic table has 6 MB."""

SYMBOLS = 4_000_000
"""Dynamic symbols in one file. libtorch_cpu.so has about 80,000."""

NAME_BYTES = 128 << 20
"""The names read from one string table, added up: entries may overlap, so the table's own
size is no bound."""

TEXT_BYTES = 32 << 20
"""One metadata file, profile, requirements file or baseline."""

SOURCE_BYTES = 8 << 20
"""One Python source; the rest of it is not checked. torch's largest has 1.4 MB."""

PARSED_BYTES = 2 << 20
"""What is parsed of one Python source, and half of that at once: a syntax tree can take 600 times
the room of its text. Definitions that an import does not use are never parsed."""

IMPORT_STEPS = 3_000_000
"""Statements and expressions followed for one import; more are not checked. torchvision with
torch takes 270,000."""

IMPORT_SECONDS = 60
"""CPU time for the same, since a source can make each step slow."""

WHEEL_BYTES = 32 << 30
"""A wheel's unpacked size. The largest CUDA wheels unpack to about 4 GB."""

IMAGE_BYTES = 128 << 30
"""What the compressed parts of one image unpack to. NVIDIA's PyTorch images have about 25 GB."""

LAYERS = 256
"""Layers of one image. Docker builds no more than 127."""

HASHED_BYTES = 1 << 30
"""Uncompressed layers whose digests are all tested, added up. Hashing a CUDA image takes several
times as long as checking it."""

HASHED_BYTES_OF_MANY = 32 << 20
"""What is tested of an image that has more. The other layers are listed as not checked."""

DYNAMIC_ENTRIES = 20_000
"""Entries of one dynamic section, needed libraries among them. Real files have under 200."""

SEARCHES = 2_000_000
"""The libraries that one file needs, times the folders of its RPATH or RUNPATH."""

TREE_DEPTH = 100
"""Libraries in a row, each needed by the one before, that `tree` draws."""

FAT_BINARY_ENTRIES = 200_000
"""Entries of one fat binary; more are not checked. libcublasLt has about 6,000."""
