"""Argument positions of keys, sizes, IVs and salts in cryptographic libraries, and broken algorithms."""

import re

from unknow.code_analysis.tables.name_patterns import NameTable, make_name_set

_HAZMAT = "cryptography.hazmat.primitives"
KEY_SIZE_ARGUMENTS = NameTable(
    [
        ("*rsa.generate_private_key *dh.generate_parameters", "1 key_size"),
        ("*dsa.{generate_private_key,generate_parameters}", "0 key_size"),
        (
            "*{RSA,DSA,ElGamal,RSAKey,DSSKey}.{generate,generate_key} rsa.newkeys *RSA.gen_key",
            "0 bits nbits key_size",
        ),
        ("OpenSSL.*.generate_key pgpy.PGPKey.new", "1 bits"),
        ("*.gen_key_input", "key_length"),
        ("*.{generate_private_key,create_rsa_key}", "key_size size"),
    ]
)
MIN_COST_ARGUMENTS = NameTable(
    [
        ("hashlib.pbkdf2_hmac *.PBKDF2HMAC", ("3 iterations", 10_000)),
        ("Crypto.Protocol.KDF.PBKDF2", ("3 count", 10_000)),
        ("passlib.*{pbkdf2,sha256,sha512}*.{using,hash,encrypt}", ("rounds", 5_000)),
        ("bcrypt.gensalt passlib.*bcrypt*.using", ("0 rounds", 10)),
        ("*.{scrypt,Scrypt}", ("n N", 2**13)),
        ("argon2*.{PasswordHasher,hash_secret,hash_secret_raw} *.Argon2id", ("memory_cost", 4096)),
        ("Crypto.Util.number.{getPrime,getStrongPrime}", ("0 N", 1024)),
        ("Crypto.Cipher.*.new *modes.GCM", ("mac_len min_tag_length", 8)),
        ("*.generate_data_key", ("NumberOfBytes", 16)),
        ("hashlib.pbkdf2_hmac *.{PBKDF2,PBKDF2HMAC,HKDF,scrypt,Scrypt}", ("dklen dkLen length", 16)),
    ]
)
"""The argument selectors of a cost or size parameter, and its minimum safe value."""
EC_KEY_GENERATORS = make_name_set("*ec.generate_private_key *ECC.generate ecdsa.SigningKey.generate")
CIPHER_KEY_ARGUMENTS = NameTable(
    [
        ("Crypto.Cipher.{AES,ChaCha20,Salsa20,ChaCha20_Poly1305}.new", "0 key"),
        (f"{_HAZMAT}.ciphers.*.{{AES,AES128,AES256,ChaCha20,AESGCM,ChaCha20Poly1305}} *.Fernet", "0 key"),
    ]
)
SIGNING_KEY_ARGUMENTS = NameTable([("hmac.{new,digest}", "0 key"), ("{jwt,jose.jwt}.encode", "1 key")])
IV_ARGUMENTS = NameTable(
    [
        ("Crypto.Cipher.*.new", "2 iv IV nonce"),
        ("*modes.{CBC,CFB,CFB8,OFB,CTR,GCM}", "0 initialization_vector nonce"),
        ("*algorithms.ChaCha20 nacl.*Box().encrypt", "1 nonce"),
        ("pyaes.AESModeOfOperation{CBC,CFB,OFB}", "1 iv"),
        ("*{AESGCM,ChaCha20Poly1305,AESCCM}().encrypt", "0 nonce"),
    ]
)
SALT_ARGUMENTS = NameTable(
    [
        ("hashlib.pbkdf2_hmac nacl.pwhash.*.kdf *.PBKDF2HMAC", "2 salt"),
        ("Crypto.Protocol.KDF.{PBKDF1,PBKDF2,scrypt} bcrypt.{hashpw,kdf} crypt.crypt scrypt.hash", "1 salt"),
        ("*.{hash_secret,hash_secret_raw,make_password}", "1 salt"),
        ("*.{Scrypt,Argon2id}", "0 salt"),
        ("*.{scrypt,hash,using,kdf,bcrypt,pbkdf2} passlib.*.encrypt", "salt"),
    ]
)
DIGEST_ARGUMENTS = NameTable(
    [
        ("hmac.{new,digest}", "2 digestmod digest"),
        ("hashlib.pbkdf2_hmac", "0 hash_name"),
        ("hashlib.file_digest", "1"),
        ("*.sign", "2"),
        ("*.generate_password_hash", "1 method"),
        ("*.make_password", "2 hasher"),
    ]
)
ALGORITHM_KEYWORDS = "algorithm digestmod digest_method digest_alg hash_method cipher cipher_algo schemes"
HASH_CONSTRUCTORS = make_name_set(
    "hashlib.{new,md5,sha1,sha224,sha256,sha384,sha512,sha3_256,sha3_512,blake2b,blake2s} Crypto.Hash.*.new "
    f"{_HAZMAT}.hashes.{{MD5,SHA1}}"
)
BROKEN_HASHES = {"md2", "md4", "md5", "sha", "sha1"}
BROKEN_ALGORITHM_CALLS = make_name_set(
    "Crypto.Cipher.{DES,DES3,ARC2,ARC4,Blowfish,CAST,XOR}.new Crypto.Cipher.PKCS1_v1_5.new "
    "pyDes.{des,triple_des} arc4.ARC4 blowfish.Cipher pyminizip.compress "
    "*algorithms.{TripleDES,ARC4,Blowfish,CAST5,IDEA,SEED,RC2} *modes.ECB pyaes.AESModeOfOperationECB "
    "passlib.*{{md5,des,sha1}_crypt,{hex,ldap}_{md5,sha1},nthash,lmhash}.{hash,encrypt,using}"
)
BROKEN_ALGORITHM_NAMES = re.compile(
    r"\b(?:md[245]|3?des3?|rc[24]|arcfour|blowfish|bf|cast5|ecb|nthash|plaintext)\b"
)
"""Matched against the words of an algorithm name. SHA-1 is omitted because HMAC-SHA1 is still secure."""
BROKEN_CONSTANTS = re.compile(
    r"\.(?:MODE_ECB|METHOD_(?:MD5|CRYPT)|PROTOCOL_(?:SSLv[23]|TLSv1(?:_1)?)|(?:SSLv[23]|TLSv1(?:_1)?)_METHOD)$"
)
WEAK_CIPHER_SUITES = re.compile(r"(?<![!\w-])(?:RC4|3?DES|[ae]?NULL|EXPORT|LOW)\b|SECLEVEL=0")
