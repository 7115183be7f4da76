// Reads the kernels' names and parameters from a cubin, which is an ELF file.
#include "image.hpp"

#include <elf.h>

namespace cuda_double {
namespace {

/// In a symbol's `st_other`.
constexpr unsigned entry_flag = 0x10;
/// The records of a `.nv.info.<kernel>` section are a format, an attribute and 16 bits. In this format those
/// are the length of a payload.
constexpr uint8_t format_with_payload = 4;
constexpr uint8_t max_threads_attribute = 0x05;
constexpr uint8_t parameter_attribute = 0x17;

template <class T> T read_at(const char *bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

void read_attributes(const char *next, const char *end, KernelImage &kernel) {
    while (next + 4 <= end) {
        const auto attribute = read_at<uint8_t>(next + 1);
        const char *payload = next + 4;
        next = payload + (read_at<uint8_t>(next) == format_with_payload ? read_at<uint16_t>(next + 2) : 0);
        if (attribute == parameter_attribute) {
            const size_t index = read_at<uint16_t>(payload + 4);
            kernel.parameters.resize(std::max(kernel.parameters.size(), index + 1));
            kernel.parameters[index] = {read_at<uint16_t>(payload + 6),
                                        read_at<uint32_t>(payload + 8) >> 18U};
        } else if (attribute == max_threads_attribute) {
            kernel.max_threads = static_cast<int>(read_at<Dimensions>(payload).count());
        }
    }
}

} // namespace

Image read_cubin(const char *bytes) {
    const auto header = read_at<Elf64_Ehdr>(bytes);
    if (header.e_machine != EM_CUDA || header.e_ident[EI_CLASS] != ELFCLASS64) {
        throw BadImage{CUDA_ERROR_INVALID_IMAGE, "the ELF file is not a cubin"};
    }
    const auto section = [&](size_t i) {
        return read_at<Elf64_Shdr>(bytes + header.e_shoff + i * header.e_shentsize);
    };
    const auto name = [&](size_t table, size_t offset) { return bytes + section(table).sh_offset + offset; };

    std::map<std::string, Elf64_Shdr> sections;
    for (size_t i = 0; i < header.e_shnum; ++i) {
        sections[name(header.e_shstrndx, section(i).sh_name)] = section(i);
    }
    Image image;
    // Version 8 of the format moved the architecture up by a byte.
    image.architecture =
        static_cast<int>(header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8U : 0U) & 0xffU);
    const Elf64_Shdr symbols = sections[".symtab"];
    for (size_t offset = 0; offset < symbols.sh_size; offset += sizeof(Elf64_Sym)) {
        const auto symbol = read_at<Elf64_Sym>(bytes + symbols.sh_offset + offset);
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && (symbol.st_other & entry_flag) != 0) {
            KernelImage &kernel = image.kernels.emplace_back();
            kernel.name = name(symbols.sh_link, symbol.st_name);
            const Elf64_Shdr info = sections[".nv.info." + kernel.name];
            read_attributes(bytes + info.sh_offset, bytes + info.sh_offset + info.sh_size, kernel);
        }
    }
    return image;
}

} // namespace cuda_double
