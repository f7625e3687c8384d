"""What GPUs' drivers say. All of it is synthetic."""

REPORT = """
==============NVSMI LOG==============

Driver Version                            : 535.183.01

Attached GPUs                             : 2
GPU 00000000:3B:00.0
    ECC Mode
        Current                           : Enabled
        Pending                           : Enabled
    ECC Errors
        Aggregate
            DRAM Uncorrectable            : 9
            SRAM Threshold Exceeded       : Yes
    Remapped Rows
        Correctable Error                 : 1
        Uncorrectable Error               : 8
        Pending                           : No
        Remapping Failure Occurred        : Yes
        Bank Remap Availability Histogram
            Max                           : 637 bank(s)
            Low                           : 2 bank(s)
            None                          : 1 bank(s)

GPU 00000000:86:00.0
    ECC Mode
        Pending                           : Enabled
    Remapped Rows                         : N/A
"""


def amd_card(pci, changes=None):
    """Give a busy MI210's files. A change to None leaves the file out."""
    files = {
        "device": "0x740f",
        "product_name": "Instinct MI210",
        "unique_id": "5c1f",
        "gpu_busy_percent": "80",
        "mem_info_vram_total": str(64 << 30),
        "mem_info_vram_used": str(1 << 30),
        "power/runtime_status": "active",
        "ras/umc_err_count": "ue: 1\nce: 12",
        "hwmon/hwmon3/temp1_input": "61000",
        "hwmon/hwmon3/temp2_input": "88000",
        "hwmon/hwmon3/temp2_crit": "100000",
        "hwmon/hwmon3/power1_average": "210000000",
        "hwmon/hwmon3/power1_cap": "300000000",
    } | (changes or {})
    return {f"/sys/bus/pci/drivers/amdgpu/{pci}/{name}": f"{text}\n" for name, text in files.items() if text}


def amd_compute_device(node, gpu_id, location):
    folder = f"/sys/class/kfd/kfd/topology/nodes/{node}"
    return {f"{folder}/gpu_id": f"{gpu_id}\n", f"{folder}/properties": f"location_id {location}\ndomain 0\n"}
