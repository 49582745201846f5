// Reads one word or writes one byte at a time. Address and data are held from `start` until `done`.
module tiny_dma
  import tiny_pkg::*;
(
    input  logic        clk, rst_n,
    input  defects_t    defects,
    input  logic        start, writing,
    input  logic [31:0] address,
    input  logic [7:0]  data,
    output logic        done,
    output logic [1:0]  response,

    output logic        arvalid, awvalid, wvalid,
    input  logic        arready, awready, wready, rvalid, bvalid,
    input  logic [1:0]  rresp, bresp,
    output logic [31:0] axaddr, wdata,
    output logic [3:0]  wstrb
);
  logic asking, refused;

  assign arvalid = asking && !(refused && defects.impatient_read);
  assign axaddr = {address[31:2], 2'b00};
  assign wdata = {4{data}};
  assign wstrb = 4'b1 << address[1:0];
  assign done = rvalid || bvalid;
  assign response = bvalid ? bresp : defects.ignored_error ? 2'b00 : rresp;

  always_ff @(posedge clk or negedge rst_n)
    if (!rst_n) {asking, refused, awvalid, wvalid} <= '0;
    else begin
      asking <= start && !writing || asking && !(arvalid && arready);
      refused <= arvalid && !arready;
      awvalid <= start && writing || awvalid && !awready;
      wvalid <= start && writing || wvalid && !wready;
    end
endmodule
