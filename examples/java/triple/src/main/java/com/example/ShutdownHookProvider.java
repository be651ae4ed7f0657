package com.example;

import java.io.IOException;
import org.apache.dubbo.rpc.model.ApplicationModel;
import org.apache.dubbo.rpc.model.ModuleModel;

/**
 * {@link OrdersProvider} with the shutdown hook that a Triple provider needs without Spring.
 *
 * <p>Dubbo's own hook closes the port first, and only then waits for open calls. Destroying the
 * module does these in the right order, and Dubbo's hook waits for a module that others manage.
 */
public final class ShutdownHookProvider {
  public static void main(String[] args) throws IOException {
    ModuleModel module = ApplicationModel.defaultModel().getDefaultModule();
    module.setLifeCycleManagedExternally(true);
    Runtime.getRuntime().addShutdownHook(new Thread(module::destroy));

    OrdersProvider.main(args);
  }
}
