# Puts the toolchain's shared libraries of the given names into a folder. It is a shell script, because a toolchain
# may lack Python. For each one that it finds, it also writes NAME.from: how it was found, then its path.
#
#   find_libraries.sh copy|link FOLDER DIRECTORY:... PYTHON NAME...
#
# The directories come first, then the loader's own search, then the packages of PYTHON unless that is empty.
set -euf
mode=$1 folder=$2 directories=$3 python=$4
shift 4
newline='
'
IFS=":$newline"
cache=$(PATH=$PATH:/sbin:/usr/sbin ldconfig -p 2>/dev/null || true)
packages=$([ -z "$python" ] || "$python" -c 'import sys; print(":".join(p for p in sys.path if p.endswith("-packages")))' || true)

candidates() {
  for directory in $directories; do echo "builder:$directory/$1"; done
  for directory in ${LD_LIBRARY_PATH:-}; do echo "system:$directory/$1"; done
  echo "$cache" | while IFS=' 	' read -r name rest; do
    if [ "$name" = "$1" ]; then echo "system:${rest##* => }"; fi
  done
  for directory in /lib64 /usr/lib64 /lib /usr/lib; do echo "system:$directory/$1"; done
  for directory in $packages; do find "$directory" -name "$1" 2>/dev/null | sed 's/^/dependency:/'; done
}

for wanted; do
  found=$(candidates "$wanted" 2>/dev/null | while IFS=: read -r how path; do
    if [ -f "$path" ] && [ -r "$path" ]; then echo "$how:$path"; break; fi
  done)
  [ -n "$found" ] || continue
  if [ "$mode" = copy ]; then cat "${found#*:}" >"$folder/$wanted"; else ln -s "${found#*:}" "$folder/$wanted"; fi
  echo "$found" >"$folder/$wanted.from"
done
