#!/bin/bash
run sh-1
printed 'NVthreads works on this machine'

export PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig CMAKE_PREFIX_PATH=$PREFIX
run sh-4
[[ $(./bank 0) == opened:* ]]
cp "$(block cmake-1)" CMakeLists.txt
run sh-5
[[ $(out/bank 0) == reopened:* ]]

run sh-2
[[ ! -e $PREFIX/bin ]]

apt-get() { dpkg-deb --extract "$2" unpacked; }
run sh-3
unpacked/usr/bin/nvthreads run -- grep -q unpacked/usr/lib/libnvthreads /proc/self/maps
[[ $(dpkg-deb --field build/*.deb Version) == "$(pkg-config --modversion build/lib/pkgconfig/nvthreads.pc)" ]]
[[ $(dpkg-deb --field build/*.deb Depends) =~ libzydis4\.[0-9]$ ]]
[[ $(pkg-config --libs unpacked/usr/lib/pkgconfig/nvthreads.pc) != *rpath* ]]
