// The system calls that are newer than the oldest kernel headers that the library builds with.
#pragma once

namespace nv::process::number {

constexpr long kUretprobe = 335;
constexpr long kUprobe = 336;
constexpr long kProcessMrelease = 448;
constexpr long kFutexWaitv = 449;
constexpr long kSetMempolicyHomeNode = 450;
constexpr long kCachestat = 451;
constexpr long kFchmodat2 = 452;
constexpr long kMapShadowStack = 453;
constexpr long kFutexWake = 454;
constexpr long kFutexWait = 455;
constexpr long kFutexRequeue = 456;
constexpr long kStatmount = 457;
constexpr long kListmount = 458;
constexpr long kLsmGetSelfAttr = 459;
constexpr long kLsmSetSelfAttr = 460;
constexpr long kLsmListModules = 461;
constexpr long kMseal = 462;
constexpr long kSetxattrat = 463;
constexpr long kGetxattrat = 464;
constexpr long kListxattrat = 465;
constexpr long kRemovexattrat = 466;
constexpr long kOpenTreeAttr = 467;
constexpr long kFileGetattr = 468;
constexpr long kFileSetattr = 469;
constexpr long kListns = 470;
constexpr long kRseqSliceYield = 471;
constexpr long kFchroot = 472;

// The kernel leaves the numbers between the two blocks unused.
constexpr long kLastOfFirstBlock = kUprobe;
constexpr long kFirstOfSecondBlock = 424;
constexpr long kNewest = kFchroot;

}  // namespace nv::process::number
