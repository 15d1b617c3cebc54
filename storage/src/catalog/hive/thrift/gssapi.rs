//! The system's Kerberos library, through its C interface (RFC 2744). It is loaded on first use, so that the server
//! starts without it.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use libloading::Library;

const LIBRARY: &str = if cfg!(target_os = "macos") { "libgssapi_krb5.dylib" } else { "libgssapi_krb5.so.2" };
const CONTINUE_NEEDED: u32 = 1;
/// Mutual authentication, detection of replayed and reordered messages, encryption and signing.
const FLAGS: u32 = 2 | 4 | 8 | 16 | 32;
const INITIATE: c_int = 1;
/// 1.2.840.113554.1.2.2 is Kerberos, and its child 1 the name of a principal.
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";

type Handle = *mut c_void;

#[repr(C)]
struct Buffer {
    length: usize,
    bytes: *const u8,
}

#[repr(C)]
struct Oid {
    length: u32,
    bytes: *const u8,
}

#[repr(C)]
struct Store {
    count: u32,
    pairs: *const [*const c_char; 2],
}

/// Every function returns a major status, and takes first the place for a minor one.
macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        struct Api {
            $($name: unsafe extern "C" fn(*mut u32, $($argument),*) -> u32,)*
            _library: Library,
        }

        impl Api {
            fn load() -> Result<Self, libloading::Error> {
                // SAFETY: the types are those of gssapi.h, and the library stays loaded as long as its functions.
                unsafe {
                    let library = Library::new(LIBRARY)?;
                    Ok(Self { $($name: *library.get(stringify!($name))?,)* _library: library })
                }
            }
        }
    };
}

functions! {
    gss_import_name(*const Buffer, *const Oid, *mut Handle);
    gss_acquire_cred_from(Handle, u32, Handle, c_int, *const Store, *mut Handle, Handle, Handle);
    gss_init_sec_context(
        Handle, *mut Handle, Handle, Handle, u32, u32, Handle, *const Buffer, Handle, *mut Buffer, Handle, Handle
    );
    gss_wrap(Handle, c_int, u32, *const Buffer, *mut c_int, *mut Buffer);
    gss_unwrap(Handle, *const Buffer, *mut Buffer, *mut c_int, Handle);
    gss_display_status(u32, c_int, Handle, *mut u32, *mut Buffer);
    gss_release_buffer(*mut Buffer);
    gss_release_name(*mut Handle);
    gss_release_cred(*mut Handle);
    gss_delete_sec_context(*mut Handle, Handle);
}

static API: LazyLock<Result<Api, String>> = LazyLock::new(|| Api::load().map_err(|error| error.to_string()));

impl Buffer {
    fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), bytes: bytes.as_ptr() }
    }
}

impl Api {
    /// Runs a function that may fill a buffer, and gives its statuses and a copy of the bytes.
    fn run(&self, call: impl FnOnce(*mut u32, *mut Buffer) -> u32) -> (u32, u32, Vec<u8>) {
        let (mut minor, mut output) = (0, Buffer { length: 0, bytes: null() });
        let major = call(&mut minor, &mut output);
        if output.bytes.is_null() {
            return (major, minor, Vec::new());
        }
        // SAFETY: the library allocated `length` bytes, which are not used after their release.
        unsafe {
            let bytes = std::slice::from_raw_parts(output.bytes, output.length).to_vec();
            (self.gss_release_buffer)(&mut 0, &mut output);
            (major, minor, bytes)
        }
    }

    /// Like `run`, with whether the function is done. A replayed or reordered message is an error too.
    fn checked(&self, call: impl FnOnce(*mut u32, *mut Buffer) -> u32) -> io::Result<(Vec<u8>, bool)> {
        let (major, minor, bytes) = self.run(call);
        if major <= CONTINUE_NEEDED {
            return Ok((bytes, major == 0));
        }
        // The minor status is Kerberos's own, and says more.
        let (status, kind) = if minor == 0 { (major, 1) } else { (minor, 2) };
        // SAFETY: all pointers are to live values, or null where that is allowed.
        let (.., text) =
            self.run(|minor, text| unsafe { (self.gss_display_status)(minor, status, kind, null_mut(), &mut 0, text) });
        Err(io::Error::other(format!("Kerberos failed: {}", String::from_utf8_lossy(&text))))
    }

    fn import(&self, principal: &str, name: &mut Handle) -> io::Result<()> {
        let kind = Oid { length: PRINCIPAL_NAME.len() as u32, bytes: PRINCIPAL_NAME.as_ptr() };
        let text = Buffer::of(principal.as_bytes());
        // SAFETY: the text and its type outlive the call, which copies them.
        self.checked(|minor, _| unsafe { (self.gss_import_name)(minor, &text, &kind, name) }).map(drop)
    }
}

/// A security context with one server. Each handle is null or owned.
pub(super) struct Context {
    api: &'static Api,
    context: Handle,
    service: Handle,
    client: Handle,
    credentials: Handle,
}

// SAFETY: the handles belong to no thread, and `&mut self` keeps two threads from using them at once.
unsafe impl Send for Context {}

impl Context {
    /// `login` is a principal and its keytab. Without it, the process's own credentials are used.
    pub fn new(service: &str, login: Option<&(String, String)>) -> io::Result<Self> {
        let missing = |error| io::Error::other(format!("Kerberos needs {LIBRARY}, which cannot be loaded: {error}"));
        let (api, none) = (API.as_ref().map_err(missing)?, null_mut());
        let mut this = Self { api, context: none, service: none, client: none, credentials: none };
        api.import(service, &mut this.service)?;
        if let Some((principal, keytab)) = login {
            api.import(principal, &mut this.client)?;
            // The library renews the tickets in this cache from the keytab.
            let (keytab, cache) = (CString::new(&**keytab)?, CString::new(format!("MEMORY:metastore-{principal}"))?);
            let pairs = [[c"client_keytab".as_ptr(), keytab.as_ptr()], [c"ccache".as_ptr(), cache.as_ptr()]];
            let store = Store { count: pairs.len() as u32, pairs: pairs.as_ptr() };
            // SAFETY: the store and its strings outlive the call.
            api.checked(|minor, _| unsafe {
                let credentials = &mut this.credentials;
                (api.gss_acquire_cred_from)(minor, this.client, 0, none, INITIATE, &store, credentials, none, none)
            })?;
        }
        Ok(this)
    }

    /// The answer to the server's token, and whether the context is now established.
    pub fn step(&mut self, token: &[u8]) -> io::Result<(Vec<u8>, bool)> {
        let (api, none, token) = (self.api, null_mut(), Buffer::of(token));
        let (ours, context, service) = (self.credentials, &mut self.context, self.service);
        // SAFETY: the handles are ours, and the token outlives the call.
        api.checked(|minor, out| unsafe {
            (api.gss_init_sec_context)(
                minor, ours, context, service, none, FLAGS, 0, none, &token, none, out, none, none,
            )
        })
    }

    pub fn wrap(&mut self, message: &[u8], encrypt: bool) -> io::Result<Vec<u8>> {
        let (message, mut encrypted) = (Buffer::of(message), 0);
        // SAFETY: the context is ours, and the message outlives the call.
        let (wrapped, _) = self.api.checked(|minor, out| unsafe {
            (self.api.gss_wrap)(minor, self.context, encrypt.into(), 0, &message, &mut encrypted, out)
        })?;
        require_encryption(encrypt, encrypted).map(|()| wrapped)
    }

    pub fn unwrap(&mut self, wrapped: &[u8], must_be_encrypted: bool) -> io::Result<Vec<u8>> {
        let (wrapped, mut encrypted) = (Buffer::of(wrapped), 0);
        // SAFETY: as in `wrap`.
        let (message, _) = self.api.checked(|minor, out| unsafe {
            (self.api.gss_unwrap)(minor, self.context, &wrapped, out, &mut encrypted, null_mut())
        })?;
        require_encryption(must_be_encrypted, encrypted).map(|()| message)
    }
}

fn require_encryption(required: bool, encrypted: c_int) -> io::Result<()> {
    if required && encrypted == 0 { Err(io::Error::other("a message was not encrypted as agreed")) } else { Ok(()) }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: each handle is released once. For a null one the functions only return a status.
        unsafe {
            (self.api.gss_delete_sec_context)(&mut 0, &mut self.context, null_mut());
            (self.api.gss_release_cred)(&mut 0, &mut self.credentials);
            (self.api.gss_release_name)(&mut 0, &mut self.client);
            (self.api.gss_release_name)(&mut 0, &mut self.service);
        }
    }
}
