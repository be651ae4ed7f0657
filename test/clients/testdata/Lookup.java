import java.net.InetAddress;

/** Usage: Lookup NAME COUNT. Prints the address that each of COUNT connections would use. */
public class Lookup {
    public static void main(String[] args) throws Exception {
        for (int left = Integer.parseInt(args[1]); left > 0; left--) {
            System.out.println(InetAddress.getByName(args[0]).getHostAddress());
        }
    }
}
