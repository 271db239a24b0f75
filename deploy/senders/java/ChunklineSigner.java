package chunkline;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyFactory;
import java.security.KeyPair;
import java.security.MessageDigest;
import java.security.PrivateKey;
import java.security.Signature;
import java.security.spec.PKCS8EncodedKeySpec;
import java.security.spec.X509EncodedKeySpec;
import java.util.Base64;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Signs the records of a {@link ChunklineSender}, for a pipeline whose workers have a trust file. It serves many threads. */
public final class ChunklineSigner implements ChunklineSender.Signer {
  private static final String ALGORITHM = "Ed25519";
  private static final byte[] CONTEXT = "chunkline signature 1".getBytes(UTF_8);
  private static final int KEY_SIZE = 32;
  private static final HexFormat HEX = HexFormat.of();

  private final PrivateKey key;
  private final Map<String, String> own = new HashMap<>();

  /**
   * @param pair both halves, since Java cannot derive the public one, which every record carries
   * @param audience the pipeline that the records are for, or "" for any
   */
  public ChunklineSigner(KeyPair pair, String audience) throws GeneralSecurityException {
    if (audience.getBytes(UTF_8).length > 255 || audience.chars().anyMatch(Character::isISOControl)) {
      throw new IllegalArgumentException("the audience is over 255 bytes or has a control character");
    }
    key = pair.getPrivate();
    Signature check = Signature.getInstance(ALGORITHM);
    check.initVerify(pair.getPublic());
    check.update(CONTEXT);
    if (!check.verify(signatureOf(CONTEXT))) {
      throw new GeneralSecurityException("the public key does not belong to the private key");
    }
    byte[] pkix = pair.getPublic().getEncoded(); // which ends with the raw key
    own.put("sign.key", HEX.formatHex(pkix, pkix.length - KEY_SIZE, pkix.length));
    if (!audience.isEmpty()) {
      own.put("sign.audience", audience);
    }
  }

  /** Reads the .key file and the .pub file that {@code chunkline keygen sign} writes. */
  public static ChunklineSigner read(Path privateKey, Path publicKey, String audience) throws IOException {
    try {
      KeyFactory keys = KeyFactory.getInstance(ALGORITHM);
      return new ChunklineSigner(new KeyPair(
          keys.generatePublic(new X509EncodedKeySpec(readPem(publicKey, "PUBLIC KEY"))),
          keys.generatePrivate(new PKCS8EncodedKeySpec(readPem(privateKey, "PRIVATE KEY")))), audience);
    } catch (GeneralSecurityException e) {
      throw new IOException(privateKey + " and " + publicKey + " are not an Ed25519 key pair: " + e.getMessage(), e);
    }
  }

  /** Returns the id by which events name this key. */
  public String keyId() throws GeneralSecurityException {
    return HEX.formatHex(MessageDigest.getInstance("SHA-256").digest(HEX.parseHex(own.get("sign.key"))), 0, 16);
  }

  @Override
  public Map<String, String> sign(Map<String, String> headers, byte[] value) {
    Map<String, String> signed = new TreeMap<>(headers); // the names are ASCII, so this is their bytewise order
    signed.putAll(own);
    var message = new ByteArrayOutputStream();
    writeField(message, CONTEXT);
    signed.forEach((name, text) -> {
      writeField(message, name.getBytes(UTF_8));
      writeField(message, text.getBytes(UTF_8));
    });
    try {
      writeField(message, MessageDigest.getInstance("SHA-256").digest(value));
      signed.put("sign.signature", HEX.formatHex(signatureOf(message.toByteArray())));
    } catch (GeneralSecurityException e) {
      throw new IllegalStateException("cannot sign a record", e);
    }
    return signed;
  }

  private byte[] signatureOf(byte[] message) throws GeneralSecurityException {
    Signature signature = Signature.getInstance(ALGORITHM);
    signature.initSign(key);
    signature.update(message);
    return signature.sign();
  }

  private static void writeField(ByteArrayOutputStream message, byte[] field) {
    message.writeBytes(ByteBuffer.allocate(Integer.BYTES).putInt(field.length).array());
    message.writeBytes(field);
  }

  private static byte[] readPem(Path file, String type) throws IOException {
    Matcher block = Pattern.compile("-----BEGIN " + type + "-----([^-]*)-----END").matcher(Files.readString(file, ISO_8859_1));
    if (!block.find()) {
      throw new IOException(file + " does not hold a PEM block of type " + type);
    }
    return Base64.getMimeDecoder().decode(block.group(1));
  }
}
