#!/bin/bash
# Sourced by install and uninstall: where the installation lies, from PREFIX and DESTDIR.

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# make leaves a tilde alone, and so do some shells.
prefix=${PREFIX:-}
prefix=${prefix/#\~\//$HOME/}
[[ $prefix == /* ]] || fail "PREFIX must be an absolute path, and is \"$prefix\""
prefix=$(realpath --canonicalize-missing --no-symlinks "$prefix")
prefix=${prefix%/}
root=${DESTDIR:-}$prefix

# What install has made, as paths from the prefix. A directory's ends in a slash.
# shellcheck disable=SC2034
manifest=$root/lib/nvthreads/installed

refresh_loader() {
  [[ -n ${DESTDIR:-} || $EUID != 0 || ! $prefix =~ ^/usr(/local)?$ ]] || ldconfig
}
