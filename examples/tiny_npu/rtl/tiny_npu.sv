// A small NPU of ABI 1.0 with two opcodes, MAX_POOL and CLAMP. It is built to be read, not to be fast.
module tiny_npu
  import tiny_pkg::*;
(
    input  logic        clk, rst_n,
    output logic        irq,

    input  logic        s_apb_psel, s_apb_penable, s_apb_pwrite,
    input  logic [11:0] s_apb_paddr,
    input  logic [3:0]  s_apb_pstrb,
    input  logic [31:0] s_apb_pwdata,
    output logic [31:0] s_apb_prdata,
    output logic        s_apb_pready, s_apb_pslverr,

    output logic        m_axi_arvalid, m_axi_rready, m_axi_awvalid, m_axi_wvalid, m_axi_wlast, m_axi_bready,
    input  logic        m_axi_arready, m_axi_rvalid, m_axi_awready, m_axi_wready, m_axi_bvalid,
    output logic [31:0] m_axi_araddr, m_axi_awaddr, m_axi_wdata,
    output logic [7:0]  m_axi_arlen, m_axi_awlen,
    output logic [3:0]  m_axi_wstrb,
    input  logic [31:0] m_axi_rdata,
    input  logic [1:0]  m_axi_rresp, m_axi_bresp
);
  defects_t defects;
  initial defects = chosen_defects();

  logic start, abort, draining, finished, dma_start, dma_writing, dma_done;
  logic [31:0] job_base, timeout, dma_address;
  logic [15:0] job_count;
  logic [7:0] dma_data;
  logic [1:0] dma_response;
  outcome_t outcome;

  assign {s_apb_pready, m_axi_rready, m_axi_bready, m_axi_wlast} = '1;
  assign {m_axi_arlen, m_axi_awlen} = '0;
  assign m_axi_awaddr = m_axi_araddr;

  tiny_registers registers (
      .psel(s_apb_psel), .penable(s_apb_penable), .pwrite(s_apb_pwrite), .paddr(s_apb_paddr),
      .pstrb(s_apb_pstrb), .pwdata(s_apb_pwdata), .prdata(s_apb_prdata), .pslverr(s_apb_pslverr), .*
  );
  tiny_engine engine (.dma_word(m_axi_rdata), .*);
  tiny_dma dma (
      .start(dma_start), .writing(dma_writing), .address(dma_address), .data(dma_data),
      .done(dma_done), .response(dma_response),
      .arvalid(m_axi_arvalid), .arready(m_axi_arready), .rvalid(m_axi_rvalid), .rresp(m_axi_rresp),
      .awvalid(m_axi_awvalid), .awready(m_axi_awready), .wvalid(m_axi_wvalid), .wready(m_axi_wready),
      .bvalid(m_axi_bvalid), .bresp(m_axi_bresp), .axaddr(m_axi_araddr), .wdata(m_axi_wdata), .wstrb(m_axi_wstrb), .*
  );
endmodule
