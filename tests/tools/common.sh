# shellcheck shell=bash
# What the kernel tools share: the cache folder, an image's architecture, and Debian packages.

corpus_dir=${CORPUS_DIR:-$HOME/.cache/kernel-corpus}

# image_arch VMLINUZ: print amd64 or arm64, from the boot header's magic number.
image_arch() {
  if cmp -s -i 56:0 -n 4 "$1" <(printf ARMd); then
    echo arm64
  elif cmp -s -i 514:0 -n 4 "$1" <(printf HdrS); then
    echo amd64
  else
    echo "$1: not an x86 bzImage or an uncompressed arm64 Image" >&2
    return 2
  fi
}

# A SOURCE of packages is an architecture, or SUITE/ARCHITECTURE for another suite than the machine's.

# apt_for SOURCE apt-get|apt-cache ARGS...: run apt on that source's packages. The lists of a
# foreign source are kept apart from the machine's own, which needs no root.
apt_for() {
  local source=$1 arch=${1#*/} tool=$2 lists=$corpus_dir/apt-${1/\//-} options=() mirror
  shift 2
  if [ "$source" != "$(dpkg --print-architecture)" ]; then
    mkdir -p "$lists/partial"
    options+=(-o "APT::Architecture=$arch" -o "APT::Architectures=$arch" -o "APT::Sandbox::User=$(id -un)"
      -o "Dir::State::lists=$lists" -o "Dir::Cache=$lists" -o Dir::State::status=/dev/null)
  fi
  if [[ $source == */* ]]; then
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror ${source%/*} main" > "$lists.list"
    options+=(-o "Dir::Etc::sourcelist=$lists.list" -o Dir::Etc::sourceparts=-)
  fi
  "$tool" "${options[@]}" "$@"
}

# has_package SOURCE PACKAGE: whether the package lists offer it.
has_package() {
  apt_for "$1" apt-cache show "$2" 2> /dev/null | grep '^Filename:' > /dev/null
}

# need_package SOURCE PACKAGE: fetch the package lists unless they already offer it.
need_package() {
  has_package "$1" "$2" || apt_for "$1" apt-get update -qq >&2
}

# unpack SOURCE FOLDER PACKAGE...: download packages and extract them, installing nothing.
unpack() (
  source=$1
  mkdir -p "$2" && cd "$2" || exit
  shift 2
  apt_for "$source" apt-get -o "APT::Sandbox::User=$(id -un)" download -qq "$@" >&2 || exit
  for deb in ./*.deb; do
    dpkg-deb -x "$deb" . && rm "$deb" || exit
  done
)

# static_busybox ARCH: print the path of a busybox that runs in an empty guest.
static_busybox() {
  local dir=$corpus_dir/busybox-$1
  if [ "$1" = "$(dpkg --print-architecture)" ]; then
    command -v busybox || { echo "install busybox-static" >&2; return 2; }
    return
  fi
  if [ ! -e "$dir/busybox" ]; then
    need_package "$1" busybox-static && unpack "$1" "$dir/root" busybox-static || return
    ln -sfn "$(find "$dir/root" -type f -path '*/bin/busybox')" "$dir/busybox"
  fi
  echo "$dir/busybox"
}
