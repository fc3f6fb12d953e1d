# shellcheck shell=bash disable=SC2034
# The Debian 12 packages that each task needs, and `need`, which installs those that are missing.

build_packages=(
  g++ cmake ninja-build pkgconf python3
  librdmacm-dev libibverbs-dev ibverbs-providers liburing-dev libnuma-dev
  libssl-dev libxxhash-dev libprotobuf-dev protobuf-compiler libsqlite3-dev prometheus-cpp-dev
  libcivetweb-dev libsystemd-dev
  libcli11-dev libtomlplusplus-dev nlohmann-json3-dev libfmt-dev libspdlog-dev
  libopenimageio-dev openimageio-tools libopenexr-dev libexpat1-dev
)
if [[ $(uname -m) == x86_64 ]]; then build_packages+=(libipsec-mb-dev); fi

# cpack finds a package's dependencies with these.
deb_packages=(dpkg-dev file)

clean_root_packages=("${deb_packages[@]}" debootstrap busybox-static)

demo_packages=(python3 iproute2)

lab_packages=(
  python3 qemu-system-x86 qemu-utils busybox-static kmod e2fsprogs iproute2 ibverbs-providers
  make gcc binutils libelf1 xz-utils
)

# clang-tidy parses the tests too, so their libraries are here.
lint_packages=(clang-format clang-tidy shellcheck flake8 mypy libgtest-dev libgmock-dev librapidcheck-dev)

test_packages=(
  netbase openssh-client openssh-server
  "${deb_packages[@]}" man-db zsh
  prometheus systemd
  xxhash libxml2-utils
  python3-pytest rdmacm-utils openssl tcpdump g++-powerpc-linux-gnu qemu-user
  slurmctld slurmd slurm-client munge procps
)

need() {
  local package installed missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so nothing is installed for you. You need the equivalents of: $*" >&2
    return
  fi
  installed=$(dpkg-query --show --showformat '${Package} ${db:Status-Status}\n')
  for package; do
    grep -qxF "$package installed" <<<"$installed" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  echo "Installing ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}
