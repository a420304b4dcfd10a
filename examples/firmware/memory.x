/* What QEMU's micro:bit (Cortex-M0) and MPS2 AN386 (Cortex-M4) have in common. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 256K
  RAM : ORIGIN = 0x20000000, LENGTH = 16K
}
