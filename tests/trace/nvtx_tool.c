// Stands in for Nsight: an injection library, built against NVIDIA's headers, that prints the calls it gets.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <stdio.h>

static char domain_storage;
static const nvtxRangeId_t range_id = 0x123456789;

static void show(const char *call, nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes) {
    const int valid = (char *)domain == &domain_storage &&
                      (attributes == NULL || (attributes->version == NVTX_VERSION &&
                                              attributes->size == NVTX_EVENT_ATTRIB_STRUCT_SIZE &&
                                              attributes->messageType == NVTX_MESSAGE_TYPE_ASCII));
    printf("%s %s\n", valid ? call : "invalid", valid && attributes != NULL ? attributes->message.ascii : "");
}

static nvtxDomainHandle_t create(const char *name) {
    printf("domain %s\n", name);
    return (nvtxDomainHandle_t)&domain_storage;
}

static void mark(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes) {
    show("mark", domain, attributes);
}

static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes) {
    show("push", domain, attributes);
    return 0;
}

static int pop(nvtxDomainHandle_t domain) {
    show("pop", domain, NULL);
    return 0;
}

static nvtxRangeId_t start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes) {
    show("start", domain, attributes);
    return range_id;
}

static void end(nvtxDomainHandle_t domain, nvtxRangeId_t range) {
    show(range == range_id ? "end" : "invalid", domain, NULL);
}

__attribute__((visibility("default"))) int
InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table);

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table) {
    const NvtxExportTableVersionInfo *version = get_export_table(NVTX_ETID_VERSIONINFO);
    const NvtxExportTableCallbacks *callbacks = get_export_table(NVTX_ETID_CALLBACKS);
    if (version->struct_size != sizeof *version || version->version != NVTX_VERSION ||
        callbacks->struct_size != sizeof *callbacks) {
        return 0;
    }
    version->SetInjectionNvtxVersion(NVTX_VERSION);

    // A real tool writes to every entry of every module.
    const unsigned sizes[NVTX_CB_MODULE_SIZE] = {
        [NVTX_CB_MODULE_CORE] = NVTX_CBID_CORE_SIZE,     [NVTX_CB_MODULE_CUDA] = NVTX_CBID_CUDA_SIZE,
        [NVTX_CB_MODULE_OPENCL] = NVTX_CBID_OPENCL_SIZE, [NVTX_CB_MODULE_CUDART] = NVTX_CBID_CUDART_SIZE,
        [NVTX_CB_MODULE_CORE2] = NVTX_CBID_CORE2_SIZE,   [NVTX_CB_MODULE_SYNC] = NVTX_CBID_SYNC_SIZE};
    NvtxFunctionTable table = NULL;
    unsigned size = 0;
    for (int module = NVTX_CB_MODULE_CORE; module < NVTX_CB_MODULE_SIZE; ++module) {
        if (!callbacks->GetModuleFunctionTable((NvtxCallbackModule)module, &table, &size) ||
            size != sizes[module]) {
            return 0;
        }
        for (unsigned function = 1; function < size; ++function) {
            *table[function] = NULL;
        }
    }

    callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
    *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create;
    *table[NVTX_CBID_CORE2_DomainMarkEx] = (NvtxFunctionPointer)mark;
    *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
    *table[NVTX_CBID_CORE2_DomainRangeStartEx] = (NvtxFunctionPointer)start;
    *table[NVTX_CBID_CORE2_DomainRangeEnd] = (NvtxFunctionPointer)end;
    return 1;
}
