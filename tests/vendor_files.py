"""Writers of the smallest valid CZI, LIF and LSM files, which no permissive library writes."""

import struct

import numpy as np
import tifffile


def write_czi(path, tiles, metadata=""):
    """Write `tiles`, each a 16-bit plane with its start along X, Y, C, Z, T, S and M."""

    def segment(name, body):
        body = body.ljust(-(-len(body) // 32) * 32, b"\0")
        return struct.pack("<16sqq", name, len(body), len(body)) + body

    body, entries, first = b"", [], 544
    for plane, starts in tiles:
        sizes = {"X": plane.shape[1], "Y": plane.shape[0]} | dict.fromkeys("CZTSM", 1)
        entry = struct.pack("<2siqii6xi", b"DV", 1, first + len(body), 0, 0, len(sizes))
        for axis, size in sizes.items():
            entry += struct.pack("<4siifi", axis.encode(), starts.get(axis, 0), size, 0, size)
        entries.append(entry)
        head = (struct.pack("<iiq", 0, 0, plane.nbytes) + entry).ljust(256, b"\0")
        body += segment(b"ZISRAWSUBBLOCK", head + plane.tobytes())
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(tiles)) + b"".join(entries))
    xml = f"<ImageDocument><Metadata>{metadata}</Metadata></ImageDocument>".encode()
    places = first + len(body), first + len(body) + len(directory)
    header = struct.pack("<ii40xiqqiq", 1, 0, 0, *places, 0, 0).ljust(512, b"\0")
    described = segment(b"ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml)
    path.write_bytes(segment(b"ZISRAWFILE", header) + body + directory + described)


def write_lif(path, series):
    """Write each series: its bytes, {DimID: (count, length, stride)}, channels and settings."""
    elements, blocks = "", b""
    for name, (content, dimensions, channels, settings) in series.items():
        described = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="{tag}" Resolution="{bits}" Min="0" '
            f'Max="1" Unit="" NameOfMeasuredQuantity="" LUTName="{lut}" IsLUTInverted="0" '
            f'BytesInc="{offset}" BitInc="0"/>'
            for tag, bits, lut, offset in channels
        )
        axes = "".join(
            f'<DimensionDescription DimID="{number}" NumberOfElements="{count}" Origin="0" '
            f'Length="{length}" Unit="m" BitInc="0" BytesInc="{stride}"/>'
            for number, (count, length, stride) in dimensions.items()
        )
        elements += (
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{described}'
            f"</Channels><Dimensions>{axes}</Dimensions></ImageDescription>"
            f'<Attachment Name="HardwareSetting">{settings}</Attachment></Image></Data>'
            f'<Memory Size="{len(content)}" MemoryBlockID="{name}"/></Element>'
        )
        blocks += struct.pack("<IIBQBI", 0x70, 0, 0x2A, len(content), 0x2A, len(name))
        blocks += name.encode("utf-16-le") + content
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project">'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml))
    path.write_bytes(header + xml.encode("utf-16-le") + blocks)


def write_lsm(path, pixels, **fields):
    """Write 16-bit pixels with the axes PZCYX. Each plane is followed by its thumbnail."""
    info = np.zeros((), tifffile.TIFF.CZ_LSMINFO)
    sizes = zip(("P", "Z", "Channels", "Y", "X"), pixels.shape, strict=True)
    fields |= {f"Dimension{axis}": size for axis, size in sizes}
    fields |= {"MagicNumber": 67127628, "StructureSize": info.nbytes, "DimensionTime": 1}
    for key, value in (fields | {"ThumbnailX": 4, "ThumbnailY": 4}).items():
        info[key] = value
    tags = [(34412, "B", info.nbytes, info.tobytes(), True)]
    with tifffile.TiffWriter(path) as file:
        plain = {"planarconfig": "separate", "metadata": None}
        for number, plane in enumerate(pixels.reshape(-1, *pixels.shape[2:])):
            file.write(plane, photometric="minisblack", extratags=[] if number else tags, **plain)
            file.write(np.zeros((3, 4, 4), np.uint8), photometric="rgb", subfiletype=1, **plain)
