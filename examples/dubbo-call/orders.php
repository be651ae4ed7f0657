<?php
// Calls the Dubbo interface com.example.Orders of examples/java through the local sidecar:
//
//     php orders.php [http://127.0.0.1:8054/com.example.Orders]

declare(strict_types=1);

/** What the Java method threw. */
final class JavaException extends RuntimeException
{
    public function __construct(public readonly string $javaClass, string $message)
    {
        parent::__construct($message);
    }
}

function call(string $service, string $method, mixed ...$arguments): mixed
{
    $body = file_get_contents("$service/$method", false, stream_context_create(['http' => [
        'method' => 'POST',
        'header' => 'Content-Type: application/json',
        'content' => json_encode($arguments, JSON_THROW_ON_ERROR | JSON_PRESERVE_ZERO_FRACTION),
        'ignore_errors' => true,
    ]]));
    if ($body === false) {
        throw new RuntimeException('the sidecar cannot be reached');
    }
    $status = (int) explode(' ', $http_response_header[0])[1];
    if ($status !== 200 && $status !== 500) {
        throw new RuntimeException(trim($body)); // the sidecar's own errors are one sentence
    }
    $result = json_decode($body, true, flags: JSON_THROW_ON_ERROR);
    if ($status === 500) {
        throw new JavaException($result['class'], $result['message']);
    }
    return $result;
}

$orders = $argv[1] ?? 'http://127.0.0.1:8054/com.example.Orders';

echo call($orders, 'add', 1, 2), "\n";

// A large number or a fraction goes as a string, which is exact also if the provider has published no types.
$order = call($orders, 'save', ['id' => '9007199254740993', 'customer' => '张三', 'total' => '19.90']);
echo "order {$order['id']} of {$order['customer']} costs {$order['total']}\n";

try {
    call($orders, 'reserve', 'tea');
} catch (JavaException $e) {
    echo "$e->javaClass: {$e->getMessage()}\n";
}
