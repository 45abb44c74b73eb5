import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.security.Credentials;

/** StageFiles FOLDER TOKENS URL...: copies a local folder to each hdfs: URL, and saves every URL's tokens. */
public class StageFiles {
  public static void main(String[] arguments) throws Exception {
    Configuration conf = new Configuration();
    conf.set("dfs.blocksize", "2m");
    conf.set("dfs.replication", "3");
    Credentials credentials = new Credentials();
    for (int i = 2; i < arguments.length; i++) {
      FileSystem files = FileSystem.get(URI.create(arguments[i]), conf);
      if (files.getScheme().equals("hdfs")) files.copyFromLocalFile(new Path(arguments[0]), new Path(arguments[i]));
      files.addDelegationTokens("yarn", credentials);
    }
    credentials.writeTokenStorageFile(new Path("file://" + arguments[1]), conf);
  }
}
