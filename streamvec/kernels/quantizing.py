"""Rows in 8 or 4 bits a value, as they travel between machines.

Each part of a row is rounded to whole multiples of its own scale, which gives its largest value the largest code. So
zeros stay zeros, and an error is small beside the part that it is in. Counts, which follow the parts, are not rounded.

A row's record holds its scales and its counts as float32, and then its codes. In 4 bits, the first half of the codes
takes the bytes' low halves and the second their high ones.
"""

import numpy as np

from streamvec.kernels.compiler import ByteTable, Longs, Matrix, kernel


@kernel
def quantize(rows: Matrix, parts: Longs, bits: int, records: ByteTable) -> None:
    """Fill a record for each row. Part n has the columns parts[n]..parts[n + 1]."""
    coded, largest = parts[-1], np.float32(2 ** (bits - 1) - 1)
    floats, half = len(parts) - 1 + rows.shape[1] - coded, (coded + 1) // 2
    codes = np.zeros(2 * half, np.int8)
    for i in range(len(rows)):
        head, body = records[i][: 4 * floats].view(np.float32), records[i][4 * floats :].view(np.int8)
        for n in range(len(parts) - 1):
            values, own = rows[i][parts[n] : parts[n + 1]], codes[parts[n] : parts[n + 1]]
            patterns, most = values.view(np.uint32), np.uint32(0)  # as integers, sizes compare in vector registers
            for j in range(len(values)):
                most = max(most, np.uint32(patterns[j] & np.uint32(0x7FFFFFFF)))
            head[n] = max(np.uint32(most).view(np.float32) / largest, np.float32(1e-30))
            factor = np.float32(1) / head[n]
            for j in range(len(values)):
                own[j] = np.int32(np.rint(values[j] * factor))
        for j in range(coded, rows.shape[1]):
            head[len(parts) - 1 + j - coded] = rows[i, j]
        second = codes[half:]
        if bits == 8:
            for j in range(coded):
                body[j] = codes[j]
        else:
            for j in range(half):
                body[j] = (codes[j] & 15) | (second[j] << 4)


@kernel
def dequantize(records: ByteTable, parts: Longs, bits: int, rows: Matrix) -> None:
    """Fill a row for each record."""
    coded = parts[-1]
    floats, half = len(parts) - 1 + rows.shape[1] - coded, (coded + 1) // 2
    unpacked = np.empty(2 * half, np.int8)
    for i in range(len(rows)):
        head, codes = records[i][: 4 * floats].view(np.float32), records[i][4 * floats :].view(np.int8)
        if bits == 4:
            second = unpacked[half:]
            for j in range(half):
                unpacked[j], second[j] = np.int8(codes[j] << 4) >> 4, codes[j] >> 4
            codes = unpacked
        for n in range(len(parts) - 1):
            values, own, scale = rows[i][parts[n] : parts[n + 1]], codes[parts[n] : parts[n + 1]], head[n]
            for j in range(len(values)):
                values[j] = np.float32(own[j]) * scale
        for j in range(coded, rows.shape[1]):
            rows[i, j] = head[len(parts) - 1 + j - coded]
