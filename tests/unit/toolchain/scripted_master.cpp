// Each argument is one cycle of an AXI master, as SIGNAL=VALUE words. A signal keeps its value.
// After each cycle it prints the slave's handshake signals and responses.
#include <map>

#include "axi_memory.h"

int main(int argc, char** argv) {
    Host host;
    Ports p;
    std::map<std::string, uint64_t> values;
#define BIND(name, bits) p.name = Signal(&values[#name], 8, bits);
#define BIND_ADDRESS(x) BIND(x##valid, 1) BIND(x##ready, 1) BIND(x##addr, 32) BIND(x##len, 8) BIND(x##size, 3) BIND(x##burst, 2)
    BIND_ADDRESS(ar) BIND_ADDRESS(aw) BIND(rvalid, 1) BIND(rdata, 64) BIND(rresp, 2) BIND(rlast, 1) BIND(bvalid, 1)
    BIND(bresp, 2) BIND(wvalid, 1) BIND(wready, 1) BIND(wdata, 64) BIND(wstrb, 8) BIND(wlast, 1)
    values["arsize"] = values["awsize"] = 3;
    values["arburst"] = values["awburst"] = 1;
    AxiMemory memory(p, host);
    for (int cycle = 1; cycle < argc; ++cycle) {
        host.cycle = cycle;
        std::istringstream words(argv[cycle]);
        for (std::string word; words >> word;) {
            std::string name = word.substr(0, word.find('='));
            uint64_t value = values[name] = std::stoull(word.substr(name.size() + 1), nullptr, 0);
            if (name == "starve") memory.starve(value);
            if (name == "fail") memory.fail_burst(value);
            if (name == "slow") memory.set_timing({4, 3, 2, 1, 0, 0});
        }
        memory.drive();
        memory.sample();
        std::string seen;
        for (const char* name : {"rvalid", "rresp", "wready", "bvalid", "bresp"}) seen += " " + std::to_string(values[name]);
        host.answer(false, seen);
    }
}
