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

# apt_for ARCH apt-get|apt-cache ARGS...: run apt on that architecture's packages. A foreign
# architecture's lists are kept apart from the machine's own, which needs no root.
apt_for() {
  local arch=$1 tool=$2 lists=$corpus_dir/apt-$1
  shift 2
  if [ "$arch" = "$(dpkg --print-architecture)" ]; then
    "$tool" "$@"
  else
    mkdir -p "$lists/partial"
    "$tool" -o "APT::Architecture=$arch" -o "APT::Architectures=$arch" \
      -o "Dir::State::lists=$lists" -o "Dir::Cache=$lists" -o Dir::State::status=/dev/null \
      -o "APT::Sandbox::User=$(id -un)" "$@"
  fi
}

# need_package ARCH PACKAGE: fetch the package lists unless they already name it.
need_package() {
  apt_for "$1" apt-cache show "$2" > /dev/null 2>&1 || apt_for "$1" apt-get update -qq >&2
}

# unpack ARCH FOLDER PACKAGE...: download packages and extract them, installing nothing.
unpack() (
  arch=$1
  mkdir -p "$2" && cd "$2" || exit
  shift 2
  apt_for "$arch" apt-get -o "APT::Sandbox::User=$(id -un)" download -qq "$@" >&2 || exit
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
