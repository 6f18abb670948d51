#!/usr/bin/env bash
# Usage: postgres.sh check PG_CONFIG
#        postgres.sh fetch STEM MAJOR...
#        postgres.sh deb STAGED RELEASE VERSION FOLDER
# `check` fails, with the reason, unless the plugin can be built for that server. `fetch` installs
# each major version of PostgreSQL, with pgvector, from conda-forge into the folder STEM + MAJOR.
# `deb` writes into FOLDER the package of STAGED, a DESTDIR of `make install-postgres`.
# RELEASE is the server's, such as 18.6. A module may not load in an earlier one than its own.
set -euo pipefail

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

check() {
  local version
  version=$("$1" --version 2>/dev/null) ||
    fail "Cannot run $1. Name your server's: make PG_CONFIG=/path/to/bin/pg_config ..."
  [[ $version =~ ^PostgreSQL\ (1[5-8]) ]] ||
    fail "$1 belongs to $version, and the plugin needs PostgreSQL 15 to 18."
  [[ -e $("$1" --includedir-server)/postgres.h ]] ||
    fail "The server headers of $version are missing." \
      "On Debian or Ubuntu, install postgresql-server-dev-${BASH_REMATCH[1]}."
}

fetch() {
  local major
  for major in "${@:2}"; do
    "$(dirname "$0")/conda.sh" "$1$major" "postgresql=$major" 'pgvector>=0.7' ||
      fail "Or name a PostgreSQL that has pgvector: make test-postgres PG_CONFIG=..."
  done
}

deb() {
  local server=postgresql-${2%%.*}
  local name=$server-gpuann architecture glibc package
  type -P dpkg-deb >/dev/null || fail "Making a .deb needs dpkg-deb, which was not found."
  architecture=$(dpkg --print-architecture)
  glibc=$(getconf GNU_LIBC_VERSION)
  package=$4/${name}_$3_$architecture.deb
  root=$(mktemp --directory)
  trap 'rm -rf "$root"' EXIT
  cp -R "$1/." "$root"
  find "$root" -type f -perm -u+x -exec strip --strip-debug {} +
  mkdir -p "$root/DEBIAN" "$4"
  cat >"$root/DEBIAN/control" <<END
Package: $name
Version: $3
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-gpuann} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du --summarize --block-size=1K "$root" | cut -f1)
Depends: $server (>= $2), $server-pgvector (>= 0.7), libc6 (>= ${glibc#glibc })
Section: database
Priority: optional
Description: vector index for PostgreSQL $2, searched on the GPU or the CPU
 An index access method for pgvector's types. It uses an NVIDIA GPU if there is one.
END
  chmod -R a+rX,go-w "$root"
  dpkg-deb --root-owner-group -Zgzip --build "$root" "$package" >/dev/null
  echo "Wrote $package"
}

"$@"
