import java.io.BufferedReader;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.net.URI;

/** Fetches each URL on its input, as an old program would, and prints each body on a line. */
public class Fetch {
    public static void main(String[] args) throws Exception {
        BufferedReader urls = new BufferedReader(new InputStreamReader(System.in));
        for (String url; (url = urls.readLine()) != null; ) {
            try (InputStream body = URI.create(url).toURL().openStream()) {
                System.out.println(new String(body.readAllBytes()).strip());
            }
        }
    }
}
