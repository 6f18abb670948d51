#!/usr/bin/env bash
# Usage: postgres.sh check PG_CONFIG
#        postgres.sh fetch STEM MAJOR...
# `check` fails, with the reason, unless the plugin can be built for that server. `fetch` installs
# each major version of PostgreSQL, with pgvector, from conda-forge into the folder STEM + MAJOR.
set -euo pipefail

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

check() {
  local version
  version=$("$1" --version 2>/dev/null) ||
    fail "Cannot run $1. Name your server's: make PG_CONFIG=/path/to/bin/pg_config ..."
  [[ $version =~ ^PostgreSQL\ (17|18) ]] ||
    fail "$1 belongs to $version, and the plugin needs PostgreSQL 17 or 18."
  [[ -e $("$1" --includedir-server)/postgres.h ]] ||
    fail "The server headers of $version are missing." \
      "On Debian or Ubuntu, install postgresql-server-dev-${BASH_REMATCH[1]}."
}

fetch_one() {
  local folder=$1 major=$2 conda
  [[ ! -e $folder/complete ]] || return 0
  conda=$(type -P micromamba || type -P mamba || type -P conda) ||
    fail "The tests take PostgreSQL from conda-forge, with micromamba, mamba or conda: none was found." \
      "Install one, or name a PostgreSQL that has pgvector: make test-postgres PG_CONFIG=..."
  echo "Installing PostgreSQL $major and pgvector into $folder with $conda"
  rm -rf "$folder"
  "$conda" create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge \
    "postgresql=$major" pgvector=0.8
  touch "$folder/complete"
}

fetch() {
  local major
  for major in "${@:2}"; do fetch_one "$(realpath --canonicalize-missing "$1$major")" "$major"; done
}

"$@"
