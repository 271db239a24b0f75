// This library fills the two gaps in Wine 8 that keep Go's standard library from working. Every Go program loads it as
// it starts.
#include <windows.h>
#include <winternl.h>
#include <ntsecapi.h>

// Go's runtime gets its random bytes here.
__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *data, SIZE_T size) { return RtlGenRandom(data, size); }

typedef NTSTATUS(WINAPI *set_information)(HANDLE, IO_STATUS_BLOCK *, void *, ULONG, ULONG);
static set_information original;

// os.Root removes a file with FileDispositionInformationEx, and uses the older request where Windows says that it does
// not know that one. Wine does not know it either, but says so with a status that Windows never gives.
static NTSTATUS WINAPI set_information_file(HANDLE file, IO_STATUS_BLOCK *io, void *data, ULONG size, ULONG class) {
  const ULONG disposition_ex = 64;
  const NTSTATUS not_implemented = 0xC0000002, invalid_info_class = 0xC0000003;
  NTSTATUS status = original(file, io, data, size, class);
  return class == disposition_ex && status == not_implemented ? invalid_info_class : status;
}

// DllMain points ntdll's export NtSetInformationFile at the function above. An export is an unsigned offset of 32 bits,
// so test.sh links this library to lie a little above ntdll.
BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *reserved) {
  if (reason != DLL_PROCESS_ATTACH) return TRUE;
  BYTE *ntdll = (BYTE *)GetModuleHandleA("ntdll.dll");
  IMAGE_NT_HEADERS *headers = (IMAGE_NT_HEADERS *)(ntdll + ((IMAGE_DOS_HEADER *)ntdll)->e_lfanew);
  IMAGE_EXPORT_DIRECTORY *exports = (IMAGE_EXPORT_DIRECTORY *)(ntdll + headers->OptionalHeader.DataDirectory[0].VirtualAddress);
  DWORD *offsets = (DWORD *)(ntdll + exports->AddressOfFunctions), protection;
  ULONG_PTR offset = (BYTE *)set_information_file - ntdll;
  original = (set_information)GetProcAddress((HMODULE)ntdll, "NtSetInformationFile");
  for (DWORD i = 0; i < exports->NumberOfFunctions && offset <= MAXDWORD; i++) {
    if (ntdll + offsets[i] == (BYTE *)original && VirtualProtect(&offsets[i], sizeof(DWORD), PAGE_READWRITE, &protection)) {
      offsets[i] = offset;
      VirtualProtect(&offsets[i], sizeof(DWORD), protection, &protection);
    }
  }
  return TRUE;
}
