import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.net.http.WebSocket;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;

/** Takes pairs of a client's name and a URL, and prints each client's answers on a line. */
public class HttpClients {
    private static final int REQUESTS = 60;
    private static final HttpClient CLIENT = HttpClient.newHttpClient();

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < args.length; i += 2) {
            for (int n = 0; n < REQUESTS; n++) {
                System.out.print(call(args[i], URI.create(args[i + 1])) + " ");
            }
            System.out.println();
        }
    }

    private static String call(String client, URI uri) throws Exception {
        return switch (client) {
            case "HttpURLConnection" -> {
                try (var body = uri.toURL().openStream()) {
                    yield new String(body.readAllBytes());
                }
            }
            case "HttpClient" -> CLIENT.send(
                    HttpRequest.newBuilder(uri).POST(HttpRequest.BodyPublishers.ofString("an order")).build(),
                    HttpResponse.BodyHandlers.ofString()).body();
            case "WebSocket" -> converse(uri);
            default -> throw new IllegalArgumentException(client);
        };
    }

    private static String converse(URI uri) throws Exception {
        var answer = new CompletableFuture<String>();
        WebSocket socket = CLIENT.newWebSocketBuilder().buildAsync(uri, new WebSocket.Listener() {
            @Override
            public CompletionStage<?> onText(WebSocket from, CharSequence text, boolean last) {
                answer.complete(text.toString());
                return null;
            }

            @Override
            public void onError(WebSocket from, Throwable error) {
                answer.completeExceptionally(error);
            }
        }).get();
        socket.sendText("who?", true).get();
        try {
            return answer.get();
        } finally {
            socket.abort();
        }
    }
}
